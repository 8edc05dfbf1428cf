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

// parse leaves Addr zero for junk, and sets Key only where the text holds it already.
func parse(text string) Client {
	bits, length := scanIPv4(text)
	addr := netip.AddrFrom4([4]byte{byte(bits >> 24), byte(bits >> 16), byte(bits >> 8), byte(bits)})
	if length == 0 {
		addr, _ = netip.ParseAddr(hostOf(text))
		addr = addr.WithZone("").Unmap()
	}
	if addr.IsUnspecified() {
		return Client{}
	}
	return Client{Addr: addr, Key: text[:length]}
}

// scanIPv4 reads the usual case, an IPv4 address in its one right spelling and
// perhaps a port, in one pass. For anything else length is 0.
func scanIPv4(text string) (bits uint32, length int) {
	var octet uint32
	dots, start := 0, 0
	for ; length < len(text) && text[length] != ':'; length++ {
		if digit := text[length] - '0'; digit <= 9 && (octet > 0 || length == start) {
			if octet = octet*10 + uint32(digit); octet > 255 {
				return 0, 0
			}
		} else if text[length] == '.' && length > start {
			bits, octet, dots, start = bits<<8|octet, 0, dots+1, length+1
		} else {
			return 0, 0
		}
	}
	if dots != 3 || length == start {
		return 0, 0
	}
	return bits<<8 | octet, length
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
