"""An empty stand-in for pydicom-seg, without which MONAI Label's launcher does not start.

The launcher imports it before any app is loaded, for routes that biatrial closes. The real package
cannot be imported beside pydicom 3. Where it is installed, Python takes it in place of this file.
"""
