package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
)

// A keyHash stands for a client's key, which may be long or a secret.
type keyHash [sha256.Size]byte

func hashKey(key string) keyHash { return sha256.Sum256([]byte(key)) }

// partition returns one of as many numbers as a Cluster has slots.
func (h keyHash) partition() int { return int(h[0]&0x3f)<<8 | int(h[1]) }

// stateKey returns the name in Redis of a state, such as
//
//	weir:{BKMH}K9gGyX8OAK8aH8Myj6dj
//
// The hash tag is the partition as four characters from "@" to "O". Redis's
// checksum happens to give each such tag a slot of its own. The rest is 120 bits
// of a hash, so that nobody can find a key that shares another's state.
func stateKey(prefix, name, key string) string {
	h := hashKey(key)
	p := h.partition()
	b := append(make([]byte, 0, 64), prefix...)
	b = append(b, '{', '@'+byte(p>>12), '@'+byte(p>>8&15), '@'+byte(p>>4&15), '@'+byte(p&15), '}')
	state := sha256.Sum256(append(append(make([]byte, 0, 128), h[:]...), name...))
	return string(base64.RawURLEncoding.AppendEncode(b, state[:15]))
}
