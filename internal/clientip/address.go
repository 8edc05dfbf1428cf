package clientip

import (
	"net/netip"
	"strings"
)

// Parse reads ip, ip:port, [v6] or [v6]:port. It drops the port and any zone, and
// gives an IPv4-mapped address as IPv4. 0.0.0.0 and :: are nobody's address.
func Parse(text string) (netip.Addr, bool) {
	c := parse(text)
	return c.Addr, c.Addr.IsValid()
}

// parse leaves Addr zero for junk. It sets Key only where the text already holds
// it: netip accepts one spelling of an IPv4 address, so that needs no formatting.
func parse(text string) Client {
	host := hostOf(text)
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return Client{}
	}
	if !addr.Is4() {
		addr, host = addr.WithZone("").Unmap(), ""
	}
	if addr.IsUnspecified() {
		return Client{}
	}
	return Client{Addr: addr, Key: host}
}

func hostOf(text string) string {
	if inner, ok := strings.CutPrefix(text, "["); ok {
		host, port, closed := strings.Cut(inner, "]")
		if !closed || port != "" && port[0] != ':' {
			return ""
		}
		return host
	}
	if i := strings.IndexByte(text, ':'); i >= 0 && strings.IndexByte(text[i+1:], ':') < 0 {
		return text[:i]
	}
	return text
}

// Ranges in which a prefix says nothing about who the client is.
var (
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	localNAT64 = netip.MustParsePrefix("64:ff9b:1::/48")
	sixToFour  = netip.MustParsePrefix("2002::/16")
	teredo     = netip.MustParsePrefix("2001::/32")
)

// keyOf names all the addresses that the owner of addr can be expected to hold.
func keyOf(addr netip.Addr, ipv6Bits int) string {
	switch b := addr.As16(); {
	case addr.Is4():
	case nat64.Contains(addr):
		addr = netip.AddrFrom4([4]byte(b[12:]))
	case sixToFour.Contains(addr):
		addr = netip.AddrFrom4([4]byte(b[2:]))
	case teredo.Contains(addr):
		addr = netip.AddrFrom4([4]byte{^b[12], ^b[13], ^b[14], ^b[15]})
	case ipv6Bits < 128 && !addr.IsLoopback() && !localNAT64.Contains(addr):
		var buf [len("ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff/128")]byte
		return string(netip.PrefixFrom(addr, ipv6Bits).Masked().AppendTo(buf[:0]))
	}
	return addr.String()
}
