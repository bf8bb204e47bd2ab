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
"""
