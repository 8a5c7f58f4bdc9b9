"""Print the tests that a run skipped, as arguments for pytest: python .ci/skipped.py JUNIT_XML"""

import sys
from xml.etree import ElementTree

skipped = set()
for case in ElementTree.parse(sys.argv[1]).iterfind(".//testcase[skipped]"):
    module, name = case.attrib["classname"], case.attrib["name"].partition("[")[0]
    # A module that is skipped whole has no class name, and is named in the test's place.
    skipped.add(f"{module.replace('.', '/')}.py::{name}" if module else f"{name.replace('.', '/')}.py")
print(*sorted(skipped), sep="\n")
