"""From stored labels to the tables and plots of the Results page and `luster leaderboard`."""
