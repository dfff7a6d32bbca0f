"""Files of chats, transcripts, traces and events, as event lines."""
