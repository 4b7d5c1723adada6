import sys

from onnx_ops.cli import main

sys.exit(main())
