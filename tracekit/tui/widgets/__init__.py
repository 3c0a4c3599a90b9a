"""One panel each. They draw what the cursor holds, and post a message to move it."""
