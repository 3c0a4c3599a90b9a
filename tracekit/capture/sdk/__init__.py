"""Records the connections that google-genai opens."""
