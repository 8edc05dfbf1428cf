package redisstore

import (
	"crypto/sha256"
	"encoding/base64"
)

// A keyHash stands for a client's key, which may be long or a secret. It has 120
// bits, so that nobody can find a key that shares another's state.
type keyHash [15]byte

func hashKey(key string) keyHash {
	sum := sha256.Sum256([]byte(key))
	return keyHash(sum[:])
}

// partition returns one of as many numbers as a Cluster has slots.
func (h keyHash) partition() int { return int(h[0]&0x3f)<<8 | int(h[1]) }

// stateKey returns the name in Redis of a state, such as
//
//	weir:{BKMH}K9gGyX8OAK8aH8Myj6dj:api:rolling:60000000
//
// The hash tag is the partition as four characters from "@" to "O". Redis's
// checksum happens to give each such tag a slot of its own. Only the first
// braces count, so those in a name do no harm.
func stateKey(prefix, name, key string) string {
	h := hashKey(key)
	p := h.partition()
	b := append(make([]byte, 0, 128), prefix...)
	b = append(b, '{', '@'+byte(p>>12), '@'+byte(p>>8&15), '@'+byte(p>>4&15), '@'+byte(p&15), '}')
	b = base64.RawURLEncoding.AppendEncode(b, h[:])
	return string(append(append(b, ':'), name...))
}
