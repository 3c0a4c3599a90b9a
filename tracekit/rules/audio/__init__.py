"""Rules about sound, in and out."""
