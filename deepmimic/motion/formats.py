from deepmimic.motion.clip_file import read_clip as read_motion
