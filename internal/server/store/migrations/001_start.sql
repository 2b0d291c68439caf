-- Every write takes the next tick first. That makes writes take turns, and tells each replica what
-- has changed since it last looked. Times are Unix seconds.
CREATE TABLE clock (tick BIGINT NOT NULL);
INSERT INTO clock VALUES (0);

CREATE TABLE roster (seq BIGINT PRIMARY KEY, link TEXT NOT NULL);

CREATE TABLE proposals (id TEXT PRIMARY KEY, change TEXT NOT NULL, expires BIGINT NOT NULL);

CREATE TABLE tokens (hash TEXT PRIMARY KEY, kind TEXT NOT NULL, subject TEXT NOT NULL, expires BIGINT NOT NULL);
CREATE INDEX tokens_by_expiry ON tokens (expires);

CREATE TABLE requests (
  id TEXT PRIMARY KEY,
  tick BIGINT NOT NULL,
  machine TEXT NOT NULL,
  person TEXT NOT NULL,
  run TEXT NOT NULL,
  digest TEXT NOT NULL,
  title TEXT NOT NULL,
  command TEXT NOT NULL,
  request TEXT NOT NULL,
  first_signature TEXT NOT NULL,
  challenge TEXT NOT NULL,
  created BIGINT NOT NULL,
  expires BIGINT NOT NULL,
  announce BIGINT NOT NULL -- when the webhook is next due, or 0
);
CREATE UNIQUE INDEX requests_by_tick ON requests (tick);
CREATE INDEX requests_by_expiry ON requests (expires);
CREATE INDEX requests_by_machine ON requests (machine, expires);
CREATE INDEX requests_by_digest ON requests (digest);
CREATE INDEX requests_to_announce ON requests (announce) WHERE announce > 0;

CREATE TABLE records (request TEXT PRIMARY KEY REFERENCES requests, record TEXT NOT NULL);

CREATE TABLE updates (request TEXT NOT NULL REFERENCES requests, ref TEXT NOT NULL, new_commit TEXT NOT NULL);
CREATE INDEX updates_by_commit ON updates (new_commit, ref);
CREATE INDEX updates_by_request ON updates (request);

-- Its key is what keeps a request from being decided twice. No row is ever changed or deleted.
CREATE TABLE decisions (
  request TEXT PRIMARY KEY REFERENCES requests,
  tick BIGINT NOT NULL,
  outcome TEXT NOT NULL,
  person TEXT NOT NULL,
  reason TEXT NOT NULL,
  signature TEXT NOT NULL,
  took_ms BIGINT NOT NULL,
  decided BIGINT NOT NULL
);
CREATE INDEX decisions_by_tick ON decisions (tick);
CREATE INDEX decisions_by_time ON decisions (decided, person, outcome, took_ms);

CREATE TABLE stops (
  id TEXT PRIMARY KEY,
  tick BIGINT NOT NULL,
  machine TEXT NOT NULL,
  run TEXT NOT NULL,
  person TEXT NOT NULL,
  created BIGINT NOT NULL,
  delivered BIGINT NOT NULL
);
CREATE INDEX stops_by_tick ON stops (tick);
CREATE INDEX stops_by_machine ON stops (machine, delivered);

CREATE TABLE anchors (machine TEXT NOT NULL, seq BIGINT NOT NULL, hash TEXT NOT NULL, PRIMARY KEY (machine, seq, hash));
