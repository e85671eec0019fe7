"""The first release's rehearsal. It only resumes runs that began with it, and never changes."""
