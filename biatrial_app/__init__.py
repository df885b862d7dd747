"""The MONAI Label app: it translates requests into calls on `biatrial.loop`."""
