CREATE TABLE plans (
    name       text PRIMARY KEY,
    per_minute bigint NOT NULL,
    per_month  bigint NOT NULL
);

CREATE TABLE accounts (
    id         text PRIMARY KEY,
    key_sha256 bytea NOT NULL UNIQUE,
    plan       text NOT NULL REFERENCES plans
);

INSERT INTO plans VALUES ('free', 10, 1000), ('pro', 600, 1000000);
INSERT INTO accounts VALUES ('demo', sha256('demo-key'), 'free');
