"""Models behind URLs: llama-server, vLLM and SGLang over token ids, and chat-only servers."""
