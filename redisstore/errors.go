package redisstore

import (
	"crypto/tls"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/weir/weir"
)

const needsRights = "the user needs EVAL, EVALSHA, TIME, MGET, EXISTS, GETRANGE, SET, SETRANGE, PEXPIREAT and DEL " +
	"on the store's prefix"

// mistakes are the error replies that waiting will not mend, by a part of their
// text, which varies between releases.
var mistakes = [...]struct{ text, advice string }{
	{"WRONGPASS", "check the user name and password"},
	{"NOAUTH", "give the password"},
	{"without any password configured", "leave the password out"},
	{"NOPERM", needsRights},
	{"ACL failure in script", needsRights},
	{"The user executing the script", needsRights},
	{"DB index is out of range", "use a database that the server has"},
	{"SELECT is not allowed in cluster mode", "use database 0"},
	{"cluster support disabled", "use redis.NewClient for a server that is not in a Cluster"},
	{"CROSSSLOT", "use redis.NewClusterClient for a Cluster"},
	{"MOVED ", "use redis.NewClusterClient for a Cluster"},
	{"Error compiling script", "use Redis 7 or later, or Valkey"},
}

// explain marks the errors that waiting will not mend. Any other is an outage.
func explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return misconfigured(err)
	}
	if reply, ok := errors.AsType[redis.Error](err); ok {
		// This reply goes on to quote the arguments, which may be a password.
		if unknown, _, _ := strings.Cut(reply.Error(), ","); strings.Contains(unknown, "unknown command") {
			return misconfigured(fmt.Errorf("%s: use a data server of Redis 7 or later, or Valkey, with scripts enabled", unknown))
		}
		for _, m := range mistakes {
			if strings.Contains(reply.Error(), m.text) {
				return misconfigured(fmt.Errorf("%w: %s", err, m.advice))
			}
		}
	}
	return fmt.Errorf("redisstore: %w", err)
}

func misconfigured(cause error) error {
	return fmt.Errorf("redisstore: %w: %w", weir.ErrMisconfigured, cause)
}
