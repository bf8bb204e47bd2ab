"""
One package for each format of manifest. Only these decode a manifest's body, in the reader.

To add a language:

1. In the process, make a module for each unit of code. Python's client does that through
   client/c/formats/dynamic/dynamic.h, which also attaches the module and handles forks. Give its
   manifest a new `format`, and segments that use the existing merge rules.
2. Add a package here, whose module `reader` has a Language called `Reader`. It lists a series'
   functions, and gives its builds as BuildMaps. If the list also says where each function is, `sql`
   and `window list --ran` tell namesakes apart. If it says which words are whose, functions have
   last runs. With `arm_rows` the pages name its branches, and with `touched` the live page counts
   only the files that have run.
3. Give that package a module `text`, with a Syntax called `Text` that lists the language's
   suffixes. If it finds the code in a text, `report --diff` passes a file of declarations that no
   build has. If it compares two texts, `affected` selects by function.
4. Add an entry to table.py. Every report, window and table then supports the language. If the entry
   names a format of its own, `export` offers that, and the reader's `export` writes it.
5. Add a row to protocol/toolchains.py, which gives `doctor`, the wide tests and the manual its
   versions.
6. A compiled language also needs a wrapper, as a package under `toolchain` and a command in `cli`.
   If its programs carry their own client, its row names a module with a Program, as
   toolchain/clients.py describes. `run`, `doctor` and `size` learn about its binaries from that.
   Go is the example.

Both tables name modules by strings, so a command imports only what it uses. Two things are
optional: colours for the pages, in report/html/assets/syntax.js, and the directories of its package
manager, in system/texts.py.
"""
