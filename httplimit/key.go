package httplimit

import (
	"errors"
	"net/http"

	"github.com/weir/weir/internal/clientip"
	"github.com/weir/weir/internal/reqkey"
)

// A Key says whose request it is; see [WithKey]. A request that lacks the key is
// counted by its address. One that has a header, cookie or parameter twice, with
// different values, is answered 400.
//
// A client can invent a new value for each request. Unless something before the
// middleware has checked the value, add a limit by [Address] with [Also].
type Key struct {
	read func(*http.Request) (string, error) // nil for the address
	err  error
}

// Address is the default key: the client's IPv4 address, as in "203.0.113.7", or
// its IPv6 network, as in "2001:db8:0:100::/56". Peers without an address, such
// as those of a Unix socket, share the key "local".
func Address() Key { return Key{} }

// AddressKey returns the key that [Address] gives a client at remoteAddr, with or
// without a port, under the default IPv6 prefix. Use it to peek at or reset a
// client, or to limit one that does not speak HTTP.
func AddressKey(remoteAddr string) string { return clientip.KeyOf(remoteAddr) }

// Global counts all requests together, under the key "global".
func Global() Key {
	return KeyFunc(func(*http.Request) (string, error) { return "global", nil })
}

// Header keys by the value of a request header.
func Header(name string) Key {
	canonical := http.CanonicalHeaderKey(name)
	if canonical == "Host" { // net/http moves it out of the header map
		return KeyFunc(func(r *http.Request) (string, error) { return reqkey.Host(r.Host), nil })
	}
	return Key{
		read: func(r *http.Request) (string, error) { return blameClient(reqkey.Header(r.Header, canonical)) },
		err:  reqkey.ValidName(name),
	}
}

// Cookie keys by the value of a cookie.
func Cookie(name string) Key {
	return Key{
		read: func(r *http.Request) (string, error) { return blameClient(reqkey.Cookie(r.Header, name)) },
		err:  reqkey.ValidName(name),
	}
}

// Query keys by the value of a query parameter.
func Query(name string) Key {
	if name == "" {
		return Key{err: errors.New("a Query key needs the name of a parameter")}
	}
	return KeyFunc(func(r *http.Request) (string, error) { return blameClient(reqkey.Query(r.URL.RawQuery, name)) })
}

// KeyFunc keys by what read returns, such as the logged-in user; "" means that
// the request has no key. An error stops the request; see [Error].
func KeyFunc(read func(*http.Request) (string, error)) Key {
	if read == nil {
		return Key{err: nilError("KeyFunc")}
	}
	return Key{read: read}
}

func blameClient(value string, err error) (string, error) {
	if err != nil {
		return "", &Error{Status: http.StatusBadRequest, Message: err.Error()}
	}
	return value, nil
}

func (k Key) of(r *http.Request, clients *clientip.Resolver) (string, error) {
	if k.read != nil {
		if value, err := k.read(r); value != "" || err != nil {
			return reqkey.Value(value), err
		}
	}
	return clients.Key(r), nil
}

func joinKeys(keys []Key, r *http.Request, clients *clientip.Resolver) (string, error) {
	if len(keys) == 1 {
		return keys[0].of(r, clients)
	}
	parts := make([]string, 0, 4)
	for _, key := range keys {
		part, err := key.of(r, clients)
		if err != nil {
			return "", err
		}
		parts = append(parts, part)
	}
	return reqkey.Join(parts...), nil
}
