package testenv

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"
)

const roleEnv, addrEnv = "WEIR_TEST_ROLE", "WEIR_TEST_ADDR"

func TestMain(m *testing.M) {
	switch os.Getenv(roleEnv) {
	case "":
		m.Run()
	case "server":
		Main(func(t testing.TB) {
			echo(t, os.Getenv(addrEnv))
			time.Sleep(time.Minute)
		})
	case "parent":
		Main(func(t testing.TB) {
			Start(t, self("server", os.Getenv(addrEnv)))
			time.Sleep(time.Minute)
		})
	case "failing":
		Main(func(t testing.TB) {
			t.Cleanup(func() { fmt.Println("cleaned up") })
			Program(t, "no-such-program")
		})
	}
}

func self(role, addr string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleEnv+"="+role, addrEnv+"="+addr)
	return cmd
}

func echo(t testing.TB, addr string) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // until the client leaves
			}()
		}
	}()
}

func TestProcessEndsWithItsTest(t *testing.T) {
	addr := Addr(t)
	t.Run("owner", func(t *testing.T) { Start(t, self("server", addr)).WaitListening(addr) })
	if Listening(addr) {
		t.Error("the server outlived its test")
	}
}

func TestProcessDiesWithItsParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		return // no other system promises it
	}
	addr := Addr(t)
	parent := Start(t, self("parent", addr))
	parent.WaitListening(addr)
	parent.Kill()
	WaitFor(t, "the orphan to end", func() bool { return !Listening(addr) })
}

func TestMissingProgram(t *testing.T) {
	for strict, want := range map[string]string{"1": "forbids skipping\ncleaned up", "": "is not installed\ncleaned up"} {
		t.Setenv("WEIR_TEST_STRICT", strict)
		p := Start(t, self("failing", ""))
		if err := p.Wait(); err == nil || !strings.Contains(p.Output(), want) {
			t.Errorf("got %v and %q, want a failure and %q", err, p.Output(), want)
		}
	}
}

func TestProxy(t *testing.T) {
	addr := Addr(t)
	echo(t, addr)
	proxy := NewProxy(t, addr)
	var conn net.Conn
	dial := func() {
		c, err := net.Dial("tcp", proxy.Addr())
		if conn = c; err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { c.Close() })
	}
	exchange := func(request string, wait time.Duration, want string) {
		t.Helper()
		_, _ = io.WriteString(conn, request) // a failure shows in the read
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		reply := make([]byte, 10)
		n, err := conn.Read(reply)
		got := string(reply[:n])
		if errors.Is(err, os.ErrDeadlineExceeded) {
			got = "silence"
		} else if err != nil {
			got = "closed"
		}
		if got != want {
			t.Fatalf("sent %q and got %q, want %q", request, got, want)
		}
	}

	dial()
	proxy.Silence()
	exchange("held", 50*time.Millisecond, "silence")
	proxy.Restore()
	exchange("", patience, "held")

	proxy.DropReply("doom")
	exchange("spared", patience, "spared")
	exchange("doomed", patience, "closed")
	dial()
	exchange("doomed", patience, "doomed")
	if proxy.Dropped() != 1 {
		t.Errorf("%d replies dropped, want 1", proxy.Dropped())
	}

	proxy.Cut()
	exchange("open", patience, "closed")
	dial()
	exchange("new", patience, "closed")
}
