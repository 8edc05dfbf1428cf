// Package failover keeps a limit through the failures of a shared store.
//
// While the store is up it is the only truth, and it learns afterwards what it
// missed. Each of its servers is in one of three states, as this node sees it:
//
//	        a call fails, and then a probe fails too
//	  Up ─────────────────────────────────────────────▶ Down
//	  ▲ │                                                │ ▲
//	  │ │ the marker shows that              a probe     │ │ a probe
//	  │ │ data was lost                      succeeds    │ │ fails
//	  │ ▼                                                │ │
//	  Catching up ◀──────────────────────────────────────┘ │
//	       └───────────────────────────────────────────────┘
//	(up again once every node has written its notes, or after 5 s)
//
// Up, the store decides. The node keeps a memo of its last answer for each key
// (memo.go, hear.go, believe.go), learns whether the key is shared (sharing.go), and counts
// the other nodes (roll.go). A call that fails is decided as if the server were down, but
// that call alone.
//
// Down, the node decides from its memos (share.go). It cannot know what the other
// N−1 nodes admit, so it guesses that they do as it does, and counts each cost N
// times. That gives it 1/N of what was left, under any algorithm. A key that was
// using this node alone is counted once. What it really admits, settles and bans
// goes in notes (notes.go).
//
// Catching up, it writes its notes to the store (write.go). A request must pass
// both the store and the node's share, since other nodes may have notes too. If the
// server has lost its data (marker.go), the node first raises each key to its memo.
//
// Notes undo no reset that was made through another node (word.go), and a refund
// reaches what another node admitted (foreign.go).
//
// Places in flight are leases, which the node renews (places.go).
//
// # The trade-off
//
// No node can know what it was never told, so a fleet cannot be exact in an outage;
// docs/stores.md gives the bounds. The alternative to guessing is to admit the whole
// limit on every node, or nothing at all, and those are the other two policies.
//
// A call that fails may still have reached the store. It is noted only if it is
// certain that it did not, so a request is never charged twice, and at worst not at all.
//
// Nodes speak to each other only through limits of their own in the store, such as
// a count of nodes. That is all that a user's store can keep, and all that older
// releases and existing rights allow.
package failover
