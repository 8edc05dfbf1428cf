package testenv

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// Main lets a main package use helpers that take a [testing.TB]. It calls run,
// cleans up, even after Ctrl-C, and exits with status 1 if run failed or skipped.
//
// The TB has Cleanup, Context, TempDir, Name, Helper, Failed and the methods that
// log, fail and skip with a message.
func Main(run func(t testing.TB)) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	t := &standalone{ctx: ctx}
	go func() {
		defer stop()
		run(t)
		t.finished.Store(true)
	}()
	<-ctx.Done()
	t.mu.Lock()
	cleanups := t.cleanups
	t.mu.Unlock()
	for _, cleanup := range slices.Backward(cleanups) {
		cleanup()
	}
	if t.Failed() || !t.finished.Load() {
		os.Exit(1)
	}
}

type standalone struct {
	testing.TB // nil: the interface has an unexported method

	ctx              context.Context
	failed, finished atomic.Bool
	mu               sync.Mutex
	cleanups         []func()
}

// An operand is what the methods of testing.TB print.
type operand = any //nolint:forbidigo // testing.TB's signatures

func (t *standalone) Helper()                  {}
func (t *standalone) Name() string             { return "main" }
func (t *standalone) Context() context.Context { return t.ctx }
func (t *standalone) Failed() bool             { return t.failed.Load() }

func (t *standalone) Log(a ...operand)   { fmt.Fprintln(os.Stderr, a...) }
func (t *standalone) Error(a ...operand) { t.Log(a...); t.failed.Store(true) }
func (t *standalone) Fatal(a ...operand) { t.Error(a...); runtime.Goexit() }
func (t *standalone) Skip(a ...operand)  { t.Fatal(a...) }

func (t *standalone) Logf(format string, a ...operand)   { t.Log(fmt.Sprintf(format, a...)) }
func (t *standalone) Errorf(format string, a ...operand) { t.Error(fmt.Sprintf(format, a...)) }
func (t *standalone) Fatalf(format string, a ...operand) { t.Fatal(fmt.Sprintf(format, a...)) }
func (t *standalone) Skipf(format string, a ...operand)  { t.Fatalf(format, a...) }

func (t *standalone) Cleanup(f func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cleanups = append(t.cleanups, f)
}

func (t *standalone) TempDir() string {
	dir, err := os.MkdirTemp("", "weir-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
