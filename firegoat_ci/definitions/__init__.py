"""From YAML to a plan: typed prompts, template variables and lanes."""
