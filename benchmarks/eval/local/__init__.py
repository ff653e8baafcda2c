"""The default model, behind an OpenAI-compatible endpoint on one core. It runs in an environment of its own."""

MODEL = "ibm-granite/granite-4.0-350m"
