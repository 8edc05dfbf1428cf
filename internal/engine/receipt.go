package engine

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/keyid"
)

// receiptLife bounds how long the store must remember that a receipt is spent.
const receiptLife = time.Hour

// ErrSpent is the error of redeeming a receipt again.
var ErrSpent = errors.New("the receipt has already been refunded")

// A receipt is written as its JSON in base 64, a dot and a digest of that text.
// The digest gives it one spelling, and is what the store remembers as spent.
//
// It is no signature, since nodes share no secret. Nobody can make a receipt up,
// as its tickets hold random numbers that the store checks, but whoever holds one
// could rewrite it. So receipts are for the service's callers, not their clients.
type receipt struct {
	Expires int64         `json:"e"`
	Batches []receiptPart `json:"b"`
}

type receiptPart struct {
	Tickets string        `json:"t"`
	Lines   []receiptLine `json:"l"`
}

type receiptLine struct {
	Rule  string `json:"r"`
	KeyID string `json:"k"`
	Cost  int64  `json:"c"`
	Plan  string `json:"p,omitempty"`
}

// Receipt returns what [Engine.Redeem] needs to refund an admitted
// [Engine.Allow], or "" if nothing was charged. It holds no key, only key IDs.
func (res *Result) Receipt() string {
	r := receipt{Expires: time.Now().Add(receiptLife).Unix()}
	for _, b := range [...]*batch{&res.enforced, &res.trial} {
		if b.reservation == nil {
			continue
		}
		part := receiptPart{Tickets: b.reservation.Detach()}
		for _, h := range b.hits {
			part.Lines = append(part.Lines, receiptLine{h.Rule.Name, h.KeyID, h.Cost, h.plan})
		}
		r.Batches, b.reservation = append(r.Batches, part), nil
	}
	if len(r.Batches) == 0 {
		return ""
	}
	encoded, _ := json.Marshal(r) // strings and numbers always encode
	text := base64.RawURLEncoding.EncodeToString(encoded)
	return text + "." + keyid.Of(text)
}

// Redeem refunds a receipt from any node of the store, once only. An error is
// [ErrSpent], a [*BadRequest] or the store's.
func (e *Engine) Redeem(ctx context.Context, text string) error {
	var r receipt
	text, digest, _ := strings.Cut(text, ".")
	encoded, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || digest != keyid.Of(text) || json.Unmarshal(encoded, &r) != nil || len(r.Batches) == 0 || len(r.Batches) > 2 {
		return badRequest("that is not a receipt: send the one that came with an admitted call, unchanged")
	}
	if time.Now().Unix() > r.Expires {
		return badRequest("the receipt has expired: ask for a refund within an hour")
	}
	var reservations []*weir.Reservation
	for _, part := range r.Batches {
		reservation, err := e.rules.Load().resume(part)
		if err != nil {
			return err
		}
		reservations = append(reservations, reservation)
	}
	switch stamp, err := e.spent.Allow(ctx, digest); {
	case err != nil:
		return err
	case !stamp.Allowed && stamp.Degraded:
		return fmt.Errorf("%w: it is full", weir.ErrUnavailable)
	case !stamp.Allowed:
		return ErrSpent
	}
	for _, reservation := range reservations {
		err = errors.Join(err, reservation.Cancel(ctx))
	}
	return err
}

func (set *ruleSet) resume(part receiptPart) (*weir.Reservation, error) {
	mismatch := badRequest("the receipt does not fit the rules in force: its rules have changed")
	var charges []weir.Charge
	for _, line := range part.Lines {
		r := set.byName[line.Rule]
		if r == nil {
			return nil, mismatch
		}
		for _, limiter := range r.limitersFor(line.KeyID, line.Plan) {
			charges = append(charges, limiter.Charge(line.KeyID, line.Cost))
		}
	}
	reservation, err := weir.Resume(part.Tickets, charges...)
	if err != nil {
		return nil, mismatch
	}
	return reservation, nil
}
