// Package store keeps a team's data in SQLite or PostgreSQL, with the same statements for both.
// Replicas share nothing but the database.
package store

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	_ "github.com/lib/pq"                    // registers "postgres"
	_ "github.com/ncruces/go-sqlite3/driver" // registers "sqlite3"
)

//go:embed migrations/*.sql
var migrations embed.FS

// dialect is all that differs between the databases.
type dialect struct {
	driver string
	mark   string // what a parameter's number follows
	// begin starts each write. A replica that hangs in one mustn't stop the others for long.
	begin string
	// migrating keeps out another replica that starts at the same moment.
	migrating string
}

// Store is an open database. Its Queries read; Write changes it.
type Store struct {
	Queries
	db *sql.DB
	// turn queues this process's writes, which would else each hold a connection while they wait for the clock.
	turn sync.Mutex
}

// Queries are the statements, on the database or within a write.
type Queries struct {
	dialect
	on interface {
		ExecContext(context.Context, string, ...any) (sql.Result, error)
		QueryContext(context.Context, string, ...any) (*sql.Rows, error)
	}
}

// Tx is a write. No other is under way, on any replica.
type Tx struct {
	Queries
	tick int64
}

// Open opens a PostgreSQL URL or a SQLite file, and brings its tables up to date.
func Open(ctx context.Context, address string) (*Store, error) {
	d := dialect{"postgres", "$", "SET LOCAL idle_in_transaction_session_timeout = '10s'", "SELECT pg_advisory_xact_lock(1668248693)"}
	if scheme, _, isURL := strings.Cut(address, "://"); !isURL {
		path, err := privateFile(address)
		if err != nil {
			return nil, err
		}
		d = dialect{driver: "sqlite3", mark: "?"}
		address = "file:" + (&url.URL{Path: path}).EscapedPath() + "?modeof=" + url.PathEscape(path) +
			"&_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(full)&_pragma=foreign_keys(on)"
	} else if _, err := url.Parse(address); err != nil || scheme != "postgres" && scheme != "postgresql" {
		return nil, errors.New("the database is a file's path, or a URL like postgres://USER:PASSWORD@HOST/NAME") // err quotes the password
	}
	db, err := sql.Open(d.driver, address)
	if err != nil {
		return nil, err
	}
	const connections = 8
	db.SetMaxOpenConns(connections)
	db.SetMaxIdleConns(connections)
	s := &Store{Queries: Queries{d, db}, db: db}
	if err := s.migrate(ctx); err != nil {
		db.Close()
		return nil, fmt.Errorf("can't open the database: %w", err)
	}
	return s, nil
}

// privateFile makes sure that a file exists, and is the user's alone if it is new.
func privateFile(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", err
	}
	return filepath.ToSlash(path), f.Close()
}

// Close closes the database.
func (s *Store) Close() error { return s.db.Close() }

// migrate runs the migrations that the database hasn't had, all or none.
func (s *Store) migrate(ctx context.Context) error {
	files, err := migrations.ReadDir("migrations")
	if err != nil {
		return err
	}
	return s.transact(ctx, s.migrating, func(q Queries) error {
		if err := q.exec(ctx, "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)"); err != nil {
			return err
		}
		version, err := q.number(ctx, "SELECT COUNT(*) FROM migrations")
		if err != nil {
			return err
		}
		if version > int64(len(files)) {
			return fmt.Errorf("its tables are version %d, and this program knows %d; upgrade countersign", version, len(files))
		}
		for _, file := range files[version:] {
			text, err := migrations.ReadFile("migrations/" + file.Name())
			if err != nil {
				return err
			}
			if err := q.exec(ctx, string(text)); err != nil {
				return fmt.Errorf("%s: %w", file.Name(), err)
			}
			version++
			if err := q.exec(ctx, "INSERT INTO migrations VALUES ($1)", version); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s *Store) transact(ctx context.Context, first string, work func(Queries) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it does nothing after a commit
	q := Queries{s.dialect, tx}
	if first != "" {
		if err := q.exec(ctx, first); err != nil {
			return err
		}
	}
	if err := work(q); err != nil {
		return err
	}
	return tx.Commit()
}

// Write runs work, and returns once all of it is on disk, or none of it.
func (s *Store) Write(ctx context.Context, work func(Tx) error) error {
	s.turn.Lock()
	defer s.turn.Unlock()
	return s.transact(ctx, s.begin, func(q Queries) error {
		tick, err := q.number(ctx, "UPDATE clock SET tick = tick + 1 RETURNING tick")
		if err != nil {
			return err
		}
		return work(Tx{q, tick})
	})
}

// Tick returns the number of the latest write.
func (q Queries) Tick(ctx context.Context) (int64, error) {
	return q.number(ctx, "SELECT tick FROM clock")
}

// Touched returns the requests that were decided after a tick, and the machines that were told to stop.
func (q Queries) Touched(ctx context.Context, after int64) (requests, machines []string, err error) {
	name := func(s *string) []any { return []any{s} }
	if requests, err = list(ctx, q, name, "SELECT request FROM decisions WHERE tick > $1", after); err != nil {
		return nil, nil, err
	}
	machines, err = list(ctx, q, name, "SELECT machine FROM stops WHERE tick > $1", after)
	return requests, machines, err
}

func (q Queries) exec(ctx context.Context, query string, args ...any) error {
	_, err := q.on.ExecContext(ctx, strings.ReplaceAll(query, "$", q.mark), args...)
	return err
}

func (q Queries) number(ctx context.Context, query string, args ...any) (int64, error) {
	return one(list(ctx, q, func(n *int64) []any { return []any{n} }, query, args...))
}

// list returns a query's rows. fields gives the places for a row's columns.
func list[T any](ctx context.Context, q Queries, fields func(*T) []any, query string, args ...any) ([]T, error) {
	rows, err := q.on.QueryContext(ctx, strings.ReplaceAll(query, "$", q.mark), args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	all := []T{}
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// ErrNotFound is the error of a look-up that finds nothing.
var ErrNotFound = errors.New("not found")

func one[T any](rows []T, err error) (row T, _ error) {
	if err != nil {
		return row, err
	}
	if len(rows) == 0 {
		return row, ErrNotFound
	}
	return rows[0], nil
}

// asJSON stores and scans a value as text. NULL leaves it as it is.
type asJSON struct{ value any }

func (j asJSON) Scan(column any) error {
	var text sql.NullString
	if err := text.Scan(column); err != nil || !text.Valid {
		return err
	}
	return json.Unmarshal([]byte(text.String), j.value)
}

func (j asJSON) Value() (driver.Value, error) {
	text, err := json.Marshal(j.value)
	return string(text), err
}
