"""A small made-up product, Pigeon, for `firegoat-ci demo` to test."""
