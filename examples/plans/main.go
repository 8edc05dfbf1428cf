// Command plans sells an API by plan. Plans are rows in your own PostgreSQL
// database, and usage is kept beside them, so it outlasts a restart.
//
//	psql "$DATABASE_URL" -f plans/schema.sql
//	go run ./plans
//	curl -H 'X-API-Key: demo-key' 127.0.0.1:8080/usage
package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"log"
	"net/http"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir"
	"github.com/weir/weir/pgstore"
)

func main() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgstore.New(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	handler, err := newAPI(database{pool}.find, weir.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", handler))
}

type database struct{ pool *pgxpool.Pool }

func (db database) find(ctx context.Context, apiKey string) (a account, err error) {
	hash := sha256.Sum256([]byte(apiKey))
	err = db.pool.QueryRow(ctx, `
		SELECT id, per_minute, per_month FROM accounts JOIN plans ON plan = name
		WHERE key_sha256 = $1`, hash[:]).Scan(&a.id, &a.perMinute, &a.perMonth)
	if errors.Is(err, pgx.ErrNoRows) {
		err = errUnknownKey
	}
	return a, err
}
