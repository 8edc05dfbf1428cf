package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/weir/weir"
	"github.com/weir/weir/pgstore"
)

// Every process that runs this shares one limit of 100 a minute for each key.
func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	store, err := pgstore.New(ctx, pool)
	if err != nil {
		log.Fatal(err) // a wrong password, say; a database that is down is no error
	}
	lim, err := weir.New("api", weir.PerMinute(100), weir.WithStore(store))
	if err != nil {
		log.Fatal(err)
	}

	d, err := lim.Allow(ctx, "alice")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(d.Allowed, d.Remaining)
}
