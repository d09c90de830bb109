CREATE TABLE IF NOT EXISTS store (id INTEGER PRIMARY KEY, identity TEXT NOT NULL);

-- Each question as it stood when it was graded.
CREATE TABLE IF NOT EXISTS questions (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,         -- its id in the question file
    context TEXT NOT NULL,
    text TEXT NOT NULL,
    scores TEXT NOT NULL,       -- the scale, as a JSON list
    twin INTEGER NOT NULL,      -- another question of its file had the same text and scale
    UNIQUE (name, context, text, scores, twin)
);

-- A grade, a comment, both, or (with a `saw` and no score) the withdrawal of a grade.
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY,
    question INTEGER NOT NULL REFERENCES questions,
    row_key INTEGER NOT NULL,   -- a hash of the author and the exact answer
    text_key INTEGER NOT NULL,  -- a hash that repeats of the answer share
    response_id TEXT NOT NULL,
    student_id TEXT NOT NULL,
    attempt TEXT NOT NULL,
    response TEXT NOT NULL,
    score REAL,
    comment TEXT,               -- NULL leaves the row's comment as it is, and '' clears it
    saw REAL,                   -- the grade that the person changed or withdrew
    input_score REAL,           -- the input's own grade, where this one overrules it
    for_text INTEGER NOT NULL,  -- the score and comment were given to every answer with this text
    sampled TEXT NOT NULL,      -- why `sample` chose the answer, if it did
    who TEXT NOT NULL,
    origin TEXT NOT NULL,       -- the file or page that it came from
    time TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS decisions_by_row ON decisions (row_key);
CREATE INDEX IF NOT EXISTS decisions_by_text ON decisions (text_key);
CREATE INDEX IF NOT EXISTS decisions_for_text ON decisions (text_key) WHERE for_text;

-- A grade stands until a decision replaces it. A row with standing grades that differ is in conflict.
CREATE TABLE IF NOT EXISTS replacements (
    earlier INTEGER PRIMARY KEY REFERENCES decisions,
    later INTEGER NOT NULL REFERENCES decisions
);

CREATE TRIGGER IF NOT EXISTS decisions_stay BEFORE DELETE ON decisions
BEGIN SELECT RAISE(ABORT, 'a decision is never deleted'); END;
CREATE TRIGGER IF NOT EXISTS decisions_stay_as_made BEFORE UPDATE ON decisions
BEGIN SELECT RAISE(ABORT, 'a decision is never changed'); END;

-- Each state of a file whose edits were taken in.
CREATE TABLE IF NOT EXISTS intakes (
    id INTEGER PRIMARY KEY,
    origin TEXT NOT NULL,
    written TEXT NOT NULL,      -- names the run that last wrote the file, where its record is at hand
    sha256 TEXT NOT NULL,
    saved INTEGER NOT NULL      -- the file's modification time, in nanoseconds
);

-- The scores that a sitting left on the texts that nobody read. They are a model's, and can be replaced.
CREATE TABLE IF NOT EXISTS settled (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    text_key INTEGER NOT NULL,
    question INTEGER NOT NULL REFERENCES questions,
    score REAL NOT NULL,
    confidence REAL NOT NULL,
    agreement REAL NOT NULL,    -- what the audit showed, or 0 for a mere suggestion
    model TEXT NOT NULL,
    UNIQUE (text_key, question)
);

-- What a sitting needs in order to resume, as JSON.
CREATE TABLE IF NOT EXISTS sittings (name TEXT PRIMARY KEY, state TEXT NOT NULL);
