"""Other systems' published replies to MultiWOZ's test dialogues: imported, scored and rated."""
