"""Each format of `voices.db`, as the SQL that makes it from the one before."""

from rtverify.store.database import Schema

_FORMAT_1 = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE people (
    id TEXT PRIMARY KEY, key TEXT UNIQUE NOT NULL, name TEXT NOT NULL,
    guest INTEGER NOT NULL, disabled INTEGER NOT NULL, expires TEXT, doors TEXT,
    enrolled TEXT NOT NULL, speech_seconds REAL NOT NULL, digits INTEGER NOT NULL);
CREATE TABLE arrays (
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE, kind TEXT NOT NULL,
    data BLOB NOT NULL, PRIMARY KEY (person, kind))
"""

# Each person's features become one recording of unknown origin, marked as their model's.
# Their voiceprint is made again from that when the site is opened.
_FORMAT_2 = """
CREATE TABLE models (key TEXT PRIMARY KEY, network TEXT, tuning TEXT);
CREATE TABLE recordings (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE, enrolment INTEGER NOT NULL,
    origin TEXT NOT NULL, door TEXT, time REAL NOT NULL, name TEXT NOT NULL, digits TEXT NOT NULL,
    seconds REAL NOT NULL, learnt INTEGER NOT NULL, feature_key TEXT,
    gain REAL, checksum INTEGER, audio BLOB, segments BLOB, takes BLOB);
CREATE INDEX recordings_by_person ON recordings (person);
CREATE TABLE cache (
    person TEXT NOT NULL REFERENCES people ON DELETE CASCADE,
    model TEXT NOT NULL REFERENCES models ON DELETE CASCADE,
    kind TEXT NOT NULL, data BLOB NOT NULL, PRIMARY KEY (person, model, kind));
CREATE INDEX cache_by_kind ON cache (kind, model, person);
ALTER TABLE people ADD COLUMN model TEXT REFERENCES models;

INSERT INTO models SELECT
    value,
    (SELECT value FROM facts WHERE key = 'network.onnx'),
    (SELECT '{"format":1,"calibration":' || value || '}' FROM facts WHERE key = 'tuning')
    FROM facts WHERE key = 'model.npz';
UPDATE facts SET key = 'model' WHERE key = 'model.npz';
DELETE FROM facts WHERE key IN ('network.onnx', 'tuning');
UPDATE people SET model = (SELECT key FROM models);
INSERT INTO recordings
    (person, enrolment, origin, time, name, digits, seconds, learnt, feature_key, segments, takes)
    SELECT
        id, 1, 'unknown', strftime('%s', enrolled, 'utc'), 'an enrolment',
        CASE WHEN digits THEN '0123456789' ELSE '' END, speech_seconds, 0, model,
        (SELECT data FROM arrays WHERE person = people.id AND kind = 'speech'),
        (SELECT data FROM arrays WHERE person = people.id AND kind = 'takes')
    FROM people ORDER BY key;
INSERT INTO cache SELECT person, (SELECT key FROM models), kind, data
    FROM arrays WHERE kind = 'refinement';
DROP TABLE arrays
"""

# `names` has everybody who is listed. A newcomer, who has no voice yet, has their limits there.
# Cards and invitations go by name, so that they outlast a voiceprint that is started afresh.
_FORMAT_3 = """
ALTER TABLE people ADD COLUMN hours TEXT;
ALTER TABLE people ADD COLUMN consented TEXT;
CREATE TABLE names (key TEXT PRIMARY KEY, name TEXT NOT NULL, newcomer TEXT);
INSERT INTO names SELECT key, name, NULL FROM people;
CREATE TABLE cards (
    digest TEXT PRIMARY KEY,
    person TEXT NOT NULL REFERENCES names ON UPDATE CASCADE ON DELETE CASCADE, kind TEXT NOT NULL);
CREATE INDEX cards_by_person ON cards (person);
CREATE TABLE invitations (
    person TEXT PRIMARY KEY REFERENCES names ON UPDATE CASCADE ON DELETE CASCADE,
    digest TEXT UNIQUE NOT NULL, purpose TEXT NOT NULL, voiceprint TEXT NOT NULL,
    expires REAL NOT NULL, sent REAL, trial TEXT);
CREATE TABLE sent (
    person TEXT NOT NULL REFERENCES invitations ON UPDATE CASCADE ON DELETE CASCADE,
    digit INTEGER, gain REAL NOT NULL, audio BLOB NOT NULL);
CREATE INDEX sent_by_person ON sent (person);
INSERT INTO facts VALUES ('card_secret', hex(randomblob(32)))
"""

SCHEMA = Schema((_FORMAT_1, _FORMAT_2, _FORMAT_3))
