"""Rules about how a session is opened and configured, and what the service refuses."""

from tracekit.rules.setup.settings import BadThinkingLevel, BlockingTool, UnsupportedSetting

__all__ = ["BadThinkingLevel", "BlockingTool", "UnsupportedSetting"]
