"""The files of pybullet's own DeepMimic: arg files, agent files and checkpoints."""
