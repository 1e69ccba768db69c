"""The database schema, as one migration for each format version. A released migration is never edited.

The version is `PRAGMA user_version`, not the table that `sqlite_utils.Migrations` keeps: every release
reads it to refuse a newer format, and released databases have no other record of their migrations.
"""

from collections.abc import Callable
from pathlib import Path

from sqlite_utils import Database

from studio.dataset.database.connections import copy_database
from studio.errors import StudioError

APPLICATION_ID = int.from_bytes(b"SmD3")

_FORMAT_1_SCRIPT = """
CREATE TABLE classes (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE COLLATE NOCASE);
INSERT INTO classes VALUES (0, 'drone'), (1, 'bird');

CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);

CREATE TABLE sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    key TEXT UNIQUE,  -- identifies a campaign or an import
    details TEXT NOT NULL,
    created TEXT NOT NULL
);
CREATE TABLE source_classes (
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    class_id INTEGER NOT NULL REFERENCES classes,
    PRIMARY KEY (source_id, class_id)
);

CREATE TABLE layouts (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    split TEXT,
    fixed INTEGER NOT NULL DEFAULT 0  -- the value of an `Assigner`
);
CREATE TABLE sequences (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    number INTEGER NOT NULL,
    layout_id INTEGER NOT NULL REFERENCES layouts,
    scenario TEXT,
    software TEXT,
    renderer TEXT,
    measured TEXT,  -- the simulator's calibration, such as its mask colours
    cursor TEXT,  -- the position at which an interrupted capture resumes
    UNIQUE (source_id, number)
);
CREATE INDEX sequences_layout ON sequences (layout_id);

CREATE TABLE images (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    sequence_id INTEGER NOT NULL REFERENCES sequences ON DELETE CASCADE,
    name TEXT NOT NULL,
    path TEXT NOT NULL,
    file_size INTEGER NOT NULL,
    fingerprint INTEGER NOT NULL,  -- of the original file
    width INTEGER NOT NULL,
    height INTEGER NOT NULL,
    camera INTEGER NOT NULL,
    step INTEGER NOT NULL,
    time_s REAL,
    camera_pose TEXT,
    subset TEXT,
    environment TEXT,
    backdrop TEXT,
    weather TEXT,
    fog REAL,
    snow REAL,
    rain REAL,
    hour REAL,
    cloud REAL,
    split TEXT,
    status TEXT NOT NULL,
    problem TEXT,
    UNIQUE (sequence_id, camera, step)
);
CREATE INDEX images_subset ON images (subset);
CREATE INDEX images_environment ON images (environment) WHERE environment NOT NULL;
CREATE INDEX images_backdrop ON images (backdrop) WHERE backdrop NOT NULL;
CREATE INDEX images_weather ON images (weather) WHERE weather NOT NULL;
CREATE INDEX images_split ON images (split);
CREATE INDEX images_status ON images (status);

CREATE TABLE boxes (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- never reused, so undo can restore a deleted box
    image_id INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    class_id INTEGER NOT NULL REFERENCES classes,
    x1 REAL NOT NULL,
    y1 REAL NOT NULL,
    x2 REAL NOT NULL,
    y2 REAL NOT NULL,
    origin TEXT NOT NULL,
    ignored INTEGER NOT NULL,
    track TEXT,
    actor_model TEXT,
    payload TEXT,
    range_m REAL,
    visible_share REAL,
    contrast REAL
);
CREATE INDEX boxes_image ON boxes (image_id, ignored, class_id);
CREATE INDEX boxes_class ON boxes (class_id, ignored, image_id);
CREATE INDEX boxes_payload ON boxes (payload, ignored, image_id) WHERE payload NOT NULL;

CREATE TABLE journal (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    author TEXT NOT NULL,
    made TEXT NOT NULL,
    action TEXT NOT NULL,
    state TEXT NOT NULL
);
CREATE INDEX journal_state ON journal (author, state);
CREATE TABLE changes (
    id INTEGER PRIMARY KEY,
    entry_id INTEGER NOT NULL REFERENCES journal ON DELETE CASCADE,
    image_id INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    box_id INTEGER,  -- null for a change of the image's status
    before TEXT NOT NULL,
    after TEXT NOT NULL
);
CREATE INDEX changes_entry ON changes (entry_id);
CREATE INDEX changes_image ON changes (image_id);

CREATE TABLE pins (id INTEGER PRIMARY KEY AUTOINCREMENT, journal_position INTEGER NOT NULL);
CREATE TABLE pinned_images (
    pin_id INTEGER NOT NULL REFERENCES pins ON DELETE CASCADE,
    image_id INTEGER NOT NULL,  -- no foreign key: a snapshot keeps the ids of deleted images
    split TEXT NOT NULL,
    PRIMARY KEY (pin_id, image_id)
) WITHOUT ROWID;

CREATE TABLE exports (
    id INTEGER PRIMARY KEY,
    folder TEXT NOT NULL UNIQUE,
    format TEXT NOT NULL,
    created TEXT NOT NULL,
    pin_id INTEGER NOT NULL REFERENCES pins ON DELETE CASCADE
);
CREATE TABLE runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE,
    created TEXT NOT NULL,
    status TEXT NOT NULL,
    settings TEXT NOT NULL,
    curve TEXT NOT NULL,
    scores TEXT,
    pin_id INTEGER NOT NULL REFERENCES pins
);
"""


def _migrate_to_format_1(db: Database) -> None:
    db.executescript(_FORMAT_1_SCRIPT)
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")


def _migrate_to_format_2(db: Database) -> None:
    db.table("images").add_column("sun_turn_deg", "REAL").add_column("sun_strength", "REAL")


def _migrate_to_format_3(db: Database) -> None:
    db.execute("""CREATE TABLE predictions (
        detector TEXT NOT NULL,  -- a hash of the weights
        image_id INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
        fingerprint INTEGER NOT NULL,  -- of the image at the time of inference
        detections TEXT NOT NULL,
        PRIMARY KEY (image_id, detector)
    )""")


_FORMAT_4_SCRIPT = """
ALTER TABLE boxes ADD COLUMN unsure INTEGER NOT NULL DEFAULT 0;
ALTER TABLE boxes ADD COLUMN checked INTEGER NOT NULL DEFAULT 0;
ALTER TABLE changes ADD COLUMN credit TEXT;  -- the author, time and action of a change made in a hand-over

CREATE TABLE proposals (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    image_id INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    class_id INTEGER NOT NULL REFERENCES classes,
    x1 REAL NOT NULL,
    y1 REAL NOT NULL,
    x2 REAL NOT NULL,
    y2 REAL NOT NULL,
    confidence REAL NOT NULL,
    detector TEXT NOT NULL
);
CREATE INDEX proposals_image ON proposals (image_id);
-- Ids are negated, so that one id names either a box or a proposal. A selection queries the last three.
CREATE VIEW open_proposals AS
    SELECT -proposals.id AS id, image_id, class_id, x1, y1, x2, y2, confidence, detector,
           NULL AS payload, NULL AS range_m, NULL AS contrast
    FROM proposals CROSS JOIN images ON images.id = image_id WHERE status = 'unlabelled';

CREATE TABLE looks (
    image_id INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    state TEXT NOT NULL,  -- a hash of the image and the boxes that were measured
    measures BLOB NOT NULL
);
CREATE TABLE suspects (
    image_id INTEGER PRIMARY KEY REFERENCES images ON DELETE CASCADE,
    score REAL NOT NULL,
    findings TEXT NOT NULL
);
CREATE INDEX suspects_score ON suspects (score DESC);

CREATE TABLE handovers (
    id INTEGER PRIMARY KEY,
    key TEXT NOT NULL UNIQUE,
    annotator TEXT NOT NULL,
    created TEXT NOT NULL,
    last_box_id INTEGER NOT NULL  -- boxes drawn in the hand-over take the ids after it
);
CREATE TABLE merges (
    entry_id INTEGER PRIMARY KEY REFERENCES journal ON DELETE CASCADE,
    handover_id INTEGER NOT NULL REFERENCES handovers,
    position INTEGER NOT NULL,  -- the last entry read from the hand-over's journal
    digest TEXT NOT NULL  -- of that journal up to `position`
);
CREATE TABLE conflicts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    merge_id INTEGER NOT NULL REFERENCES merges ON DELETE CASCADE,
    image_id INTEGER NOT NULL REFERENCES images ON DELETE CASCADE,
    box_id INTEGER,  -- null for a conflict over the image's status
    rival_id INTEGER,  -- the conflicting local box on the same object
    theirs TEXT NOT NULL,
    author TEXT NOT NULL,
    settled_by INTEGER REFERENCES journal ON DELETE SET NULL
);
CREATE INDEX conflicts_image ON conflicts (image_id);
"""


def _migrate_to_format_4(db: Database) -> None:
    db.executescript(_FORMAT_4_SCRIPT)


_FORMAT_5_SCRIPT = """
CREATE TABLE image_signatures (
    fingerprint INTEGER PRIMARY KEY,
    cluster INTEGER,  -- shared by near-duplicates; null until they have been compared
    signature BLOB NOT NULL
);
CREATE TABLE split_moves (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    whole_source INTEGER NOT NULL,
    split TEXT,  -- null if the layouts were returned to automatic assignment
    description TEXT NOT NULL
);
CREATE TABLE moved_layouts (
    move_id INTEGER NOT NULL REFERENCES split_moves ON DELETE CASCADE,
    layout_key TEXT NOT NULL,
    previous_split TEXT,
    previous_fixed INTEGER NOT NULL,
    PRIMARY KEY (move_id, layout_key)
) WITHOUT ROWID;

CREATE INDEX proposals_interpolated ON proposals (image_id) WHERE origin = 'interpolation';

DROP VIEW open_proposals;
-- Ids are negated, so that one id names either a box or a proposal. A selection queries the last three.
CREATE VIEW open_proposals AS
    SELECT -proposals.id AS id, image_id, class_id, x1, y1, x2, y2, confidence, detector,
           NULL AS payload, NULL AS range_m, NULL AS contrast
    FROM proposals CROSS JOIN images ON images.id = image_id
    WHERE status = 'unlabelled' OR origin = 'interpolation';

UPDATE handovers SET last_image_id = (
    SELECT coalesce(max(images.id), 0) FROM sources JOIN sequences ON source_id = sources.id
    JOIN images ON sequence_id = sequences.id WHERE sources.created <= handovers.created
);

-- The rows of entry N are in tables named trash_N_TABLE.
CREATE TABLE trash (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    source_id INTEGER NOT NULL,
    name TEXT NOT NULL,
    removed TEXT NOT NULL,
    image_count INTEGER NOT NULL,
    reviewed_count INTEGER NOT NULL,
    file_bytes INTEGER NOT NULL,  -- of the project's own copies
    last_pin_id INTEGER NOT NULL
);
CREATE TABLE handover_sources (
    handover_id INTEGER NOT NULL REFERENCES handovers,
    source_id INTEGER NOT NULL,  -- no foreign key: the source may be in the trash
    PRIMARY KEY (handover_id, source_id)
);
-- Earlier formats did not record them, so any source that existed may have been handed over.
INSERT INTO handover_sources
    SELECT handovers.id, sources.id FROM handovers JOIN sources ON sources.created <= handovers.created;
-- Cursors of format 1 counted only the empty views. Backups require every cursor to be valid.
UPDATE sequences
    SET cursor = json_set(json_remove(cursor, '$.empty'), '$.held.empty', json_extract(cursor, '$.empty'))
    WHERE iif(json_valid(cursor), json_type(cursor, '$.empty') NOT NULL, false);
"""


def _migrate_to_format_5(db: Database) -> None:
    """Add whole-file hashes, near-duplicate signatures, split moves, interpolated proposals and the trash.

    No image file is read: `images.file_fingerprint` is NULL until the image's source is imported again.
    Existing boxes with the origin 'interpolation' remain labels, because exports, runs and the journal refer
    to them.
    """
    db.table("images").add_column("file_fingerprint", int)
    proposals = db.table("proposals")
    proposals.add_column("origin", str, not_null_default="model").add_column("track", str)
    # No foreign keys, because the journal updates a box by deleting and inserting its row.
    for column in ("start_box_id", "end_box_id", "target_box_id"):
        proposals.add_column(column, int)
    # JSON: the last merged journal entry, for each edited image of the hand-over that the project lacked.
    db.table("merges").add_column("deferred_images", str, not_null_default="{}")
    # Images with a higher id were added after the hand-over, and may be re-imports of its images.
    db.table("handovers").add_column("last_image_id", int, not_null_default=0)
    db.executescript(_FORMAT_5_SCRIPT)
    for table in ("changes", "layouts"):
        _add_autoincrement(db, table)


def _add_autoincrement(db: Database, table: str) -> None:
    """Rebuild `table` so that the id of a row in the trash is never assigned again."""
    sql = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql NOT NULL ORDER BY type != 'table'"
    definition, *indexes = (row[0] for row in db.execute(sql, [table]).fetchall())
    db.execute(f"CREATE TEMP TABLE rebuilt AS SELECT * FROM {table}")
    db.execute(f"DROP TABLE {table}")
    db.execute(definition.replace("id INTEGER PRIMARY KEY,", "id INTEGER PRIMARY KEY AUTOINCREMENT,", 1))
    db.execute(f"INSERT INTO {table} SELECT * FROM temp.rebuilt")
    db.execute("DROP TABLE temp.rebuilt")
    for index in indexes:
        db.execute(index)


# A database's format version is the number of these migrations that have been applied to it.
MIGRATIONS: list[Callable[[Database], None]] = [
    _migrate_to_format_1,
    _migrate_to_format_2,
    _migrate_to_format_3,
    _migrate_to_format_4,
    _migrate_to_format_5,
]


def read_format_version(db: Database, path: Path) -> int:
    """Return the format version of `db`, the database at `path`.

    Raise `StudioError` if the format is newer than this release, or the file belongs to another application.
    """
    version, application_id, object_count = db.execute(
        "SELECT user_version, application_id, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_user_version, pragma_application_id"
    ).fetchone()
    if object_count and application_id != APPLICATION_ID:
        raise StudioError(f"{path} belongs to another program. Choose a SimD3 project's directory.")
    if version > len(MIGRATIONS):
        raise StudioError(
            f"{path} was written by a newer SimD3 Studio (format {version}; this one reads up to "
            f"{len(MIGRATIONS)}). Upgrade the studio to open it."
        )
    return version


def apply_next_migration(db: Database, path: Path, back_up: bool) -> None:
    """Apply the next pending migration, if any, to `db`.

    If `back_up` is true, first copy the database file at `path`. The caller must hold the write lock.
    """
    version = read_format_version(db, path)
    if version == len(MIGRATIONS):
        return
    if back_up:
        copy_database(path, path.with_name(f"{path.name}.format-{version}.backup"))
    MIGRATIONS[version](db)
    db.execute(f"PRAGMA user_version = {version + 1}")
