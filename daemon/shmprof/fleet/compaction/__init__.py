"""
`compact`: replaces old deltas with packs. heads.py says why readers stay exact meanwhile.

| Step | Writes | Then |
|---|---|---|
| `merging` | a pack and its tables' rows | nothing counts them yet |
| `heads.commit` | the month's next head | `pull` counts the pack, and not its deltas |
| `sweeping` | notices | the first release's `pull` refuses |
| `sweeping`, after the grace | ledgers | SQL counts the pack, and not its deltas |
| `sweeping`, after another | a head that says so | what the pack replaces is deleted |

A run may stop anywhere, since each step finds in the store what is left for it to do.

The head is created with a conditional write, so of two runs only one succeeds, and the other starts
again. Before the last step deletes anything, it reads the pack back and checks its digests.

A delta that a host uploads again is recognised by its id, and counts once. One that arrives late
counts at once, and gets a small pack of its own. A month is written again when it has eight of
those, or when they reach a tenth of its size.
"""
