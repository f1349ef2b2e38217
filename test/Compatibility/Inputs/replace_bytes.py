"""Prints a file with the one occurrence of some bytes replaced.

Usage: replace_bytes.py FILE OLD_HEX NEW_HEX
"""

import sys
from pathlib import Path

content = Path(sys.argv[1]).read_bytes()
old, new = map(bytes.fromhex, sys.argv[2:])
if content.count(old) != 1:
    sys.exit(f"expected {old.hex()} once, but found it {content.count(old)} times")
sys.stdout.buffer.write(content.replace(old, new))
