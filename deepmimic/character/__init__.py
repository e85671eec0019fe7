"""What is simulated: a character's links, joints and motors, and the files that describe one."""
