console.log("Hello, world.");
