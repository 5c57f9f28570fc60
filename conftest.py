"""The plugin loads through its entry point. Policies of your own can be registered here."""
