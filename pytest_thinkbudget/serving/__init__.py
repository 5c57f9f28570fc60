"""An OpenAI-style endpoint over a Thinker. Needs the [serve] extra."""
