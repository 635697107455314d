-- A database as format 1 wrote it. Never regenerate or edit this: a later format adds a file beside it.
BEGIN TRANSACTION;
CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
INSERT INTO "_sqlite_migrations" VALUES(1,'feedback','version_1','2027-01-02 19:12:18.270946+00:00');
CREATE TABLE assignments (
    study TEXT NOT NULL,
    rater TEXT NOT NULL,
    position INTEGER NOT NULL,
    comparison_id INTEGER REFERENCES comparisons ON DELETE SET NULL,
    outcome TEXT CHECK (outcome IN ('done', 'void', 'passed', 'failed')),
    issued_at TEXT NOT NULL,
    finished_at TEXT,
    PRIMARY KEY (study, rater, position),
    FOREIGN KEY (study, rater) REFERENCES enrolments ON DELETE CASCADE
);
INSERT INTO "assignments" VALUES('pilot','rater-409cdc52bc613121',0,1,'done','2027-01-02T19:12:20.318879+00:00','2027-01-02T19:12:20.619837+00:00');
INSERT INTO "assignments" VALUES('pilot','rater-409cdc52bc613121',1,NULL,'passed','2027-01-02T19:12:20.619933+00:00','2027-01-02T19:12:20.666421+00:00');
INSERT INTO "assignments" VALUES('pilot','rater-ab908a3c848107ba',0,2,'done','2027-01-02T19:12:20.749899+00:00','2027-01-02T19:12:20.927273+00:00');
INSERT INTO "assignments" VALUES('pilot','rater-ab908a3c848107ba',1,NULL,'failed','2027-01-02T19:12:20.927327+00:00','2027-01-02T19:12:20.969815+00:00');
INSERT INTO "assignments" VALUES('notes','rater-c3e026cf4e49c535',0,1,'done','2027-01-02T19:12:21.082550+00:00','2027-01-02T19:12:21.111989+00:00');
INSERT INTO "assignments" VALUES('notes','rater-c3e026cf4e49c535',1,1,'done','2027-01-02T19:12:21.112146+00:00','2027-01-02T19:12:21.150034+00:00');
INSERT INTO "assignments" VALUES('notes','rater-0a826d11148ef1f7',0,1,NULL,'2027-01-02T19:12:21.234219+00:00',NULL);
CREATE TABLE comparisons (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    key TEXT NOT NULL UNIQUE,
    mode TEXT NOT NULL,
    system_a TEXT NOT NULL,
    system_b TEXT NOT NULL,
    source TEXT NOT NULL,
    rater TEXT REFERENCES raters ON DELETE CASCADE,
    goal TEXT,
    seed INTEGER NOT NULL,
    settings TEXT NOT NULL,
    opening TEXT NOT NULL,
    created_at TEXT NOT NULL,
    changed_at TEXT NOT NULL,
    study TEXT,
    void TEXT
);
INSERT INTO "comparisons" VALUES(1,'629853f0998f78250f66b874e57c5ceb','two_chats','one','two','human','rater-409cdc52bc613121','{"id": "evaluation-0-11", "set": "evaluation", "seed": 1327791804, "tasks": [{"domain": "train", "constraints": {"departure": "broxbourne", "destination": "cambridge", "day": "thursday", "leave at": "21:30"}, "requests": ["duration", "price", "train id"], "booking": {}, "no_match": {}, "taken": {}, "route": {}}]}',1327791804,'{"sampling": {"action_temperature": 0.0, "response_temperature": 0.0, "repair": true, "paper_mode": false}, "checkpoints": {"a": "one@hush1", "b": "two@hush1"}}','[]','2027-01-02T19:12:20.318703+00:00','2027-01-02T19:12:21.150015+00:00','pilot',NULL);
INSERT INTO "comparisons" VALUES(2,'7ff8470b9b8eaed74dde5a100c9fb54a','two_chats','two','one','human','rater-ab908a3c848107ba','{"id": "evaluation-0-11", "set": "evaluation", "seed": 1327791804, "tasks": [{"domain": "train", "constraints": {"departure": "broxbourne", "destination": "cambridge", "day": "thursday", "leave at": "21:30"}, "requests": ["duration", "price", "train id"], "booking": {}, "no_match": {}, "taken": {}, "route": {}}]}',1327791804,'{"sampling": {"action_temperature": 0.0, "response_temperature": 0.0, "repair": true, "paper_mode": false}, "checkpoints": {"a": "two@hush1", "b": "one@hush1"}}','[]','2027-01-02T19:12:20.749770+00:00','2027-01-02T19:12:20.927253+00:00','pilot',NULL);
INSERT INTO "comparisons" VALUES(3,'802b58258662e48d36eae1f5015ac658-1','two_chats','x','y','import:votes','rater-573efd2bf1fb6a3d','null',0,'{"item": "q1"}','[]','2027-01-02T19:12:25.324914+00:00','2027-01-02T19:12:25.324881+00:00',NULL,NULL);
INSERT INTO "comparisons" VALUES(4,'1aaca3c4858123b0524771e32099a2b2-1','pick','','','import:pairs',NULL,'null',0,'{}','[]','2027-01-02T19:12:25.364482+00:00','2027-01-02T19:12:25.364468+00:00',NULL,NULL);
INSERT INTO "comparisons" VALUES(5,'d74aef0f0b37cf4c6ba12b7700080f16-1','single','','','import:uss',NULL,'null',0,'{}','[]','2027-01-02T19:12:25.410403+00:00','2027-01-02T19:12:25.410359+00:00',NULL,NULL);
CREATE TABLE enrolments (
    study TEXT NOT NULL REFERENCES studies ON DELETE CASCADE,
    rater TEXT NOT NULL REFERENCES raters ON DELETE CASCADE,
    token_hash TEXT NOT NULL,
    seat INTEGER NOT NULL,
    consented_at TEXT NOT NULL,
    finished_at TEXT,
    completion_code TEXT NOT NULL,
    PRIMARY KEY (study, rater),
    UNIQUE (study, token_hash)
);
INSERT INTO "enrolments" VALUES('pilot','rater-409cdc52bc613121','b4378d759aac7143bbbc14cc61a49986b88dc8f138b2eca3c654a1ee1cd98a2f',0,'2027-01-02T19:12:20.259160+00:00','2027-01-02T19:12:20.666522+00:00','CAE07A347');
INSERT INTO "enrolments" VALUES('pilot','rater-ab908a3c848107ba','17c74c9e35e030995353189220e6e295e8cb89d0de072c323cac76f304240527',1,'2027-01-02T19:12:20.722005+00:00','2027-01-02T19:12:20.969992+00:00','C5E82B3C0');
INSERT INTO "enrolments" VALUES('notes','rater-c3e026cf4e49c535','a7184b19fe89c1fcc88d4b8adfa4662db4cf2c14e8be134765dd3da98a4c6196',0,'2027-01-02T19:12:21.048504+00:00','2027-01-02T19:12:21.150096+00:00','C220A13C8');
INSERT INTO "enrolments" VALUES('notes','rater-0a826d11148ef1f7','b0f9dc7ca73b8f089aeba402e3c1b09b6d6cd517c20e3f27bfd94d78b27b9616',1,'2027-01-02T19:12:21.202251+00:00',NULL,'C5D413EF7');
CREATE TABLE exclusions (
    study TEXT NOT NULL,
    rater TEXT NOT NULL REFERENCES raters ON DELETE CASCADE,
    reason TEXT NOT NULL,
    PRIMARY KEY (rater, study)
) WITHOUT ROWID;
INSERT INTO "exclusions" VALUES('pilot','rater-ab908a3c848107ba','failed an attention check');
CREATE TABLE job_points (
    job_id INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    step INTEGER NOT NULL,
    figures TEXT NOT NULL,
    PRIMARY KEY (job_id, step)
) WITHOUT ROWID;
INSERT INTO "job_points" VALUES(1,1,'{"reward": 0.5}');
CREATE TABLE jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL UNIQUE COLLATE NOCASE,
    command TEXT NOT NULL,
    folder TEXT NOT NULL,
    background INTEGER NOT NULL,
    stage TEXT NOT NULL DEFAULT 'training' CHECK (stage IN ('training', 'comparing')),
    state TEXT NOT NULL,
    activity TEXT NOT NULL DEFAULT '',
    progress REAL NOT NULL DEFAULT 0,
    paused_seconds REAL NOT NULL DEFAULT 0,
    restarts INTEGER NOT NULL DEFAULT 0,
    problem TEXT NOT NULL DEFAULT '',
    samples TEXT NOT NULL DEFAULT '{}',
    comparison TEXT NOT NULL DEFAULT '{}',
    queued_at TEXT NOT NULL,
    changed_at TEXT NOT NULL
);
INSERT INTO "jobs" VALUES(1,'tuned','["trainers.rl"]','.',1,'training','finished','',0.0,0.0,0,'','{}','{}','2027-01-02T19:12:25.432266+00:00','2027-01-02T19:12:25.432327+00:00');
CREATE TABLE judge_answers (
    request TEXT PRIMARY KEY,
    answer TEXT NOT NULL
) WITHOUT ROWID;
INSERT INTO "judge_answers" VALUES('f00d','[4, "Fine."]');
CREATE TABLE label_counts (
    source TEXT NOT NULL,
    kind TEXT NOT NULL,
    on_reply INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (source, kind, on_reply)
) WITHOUT ROWID;
INSERT INTO "label_counts" VALUES('human','comment',0,1);
INSERT INTO "label_counts" VALUES('human','felt',0,4);
INSERT INTO "label_counts" VALUES('human','fluency',0,4);
INSERT INTO "label_counts" VALUES('human','goal_met',0,4);
INSERT INTO "label_counts" VALUES('human','preference',0,3);
INSERT INTO "label_counts" VALUES('human','rating',0,4);
INSERT INTO "label_counts" VALUES('human','state',1,1);
INSERT INTO "label_counts" VALUES('import:pairs','preference',1,1);
INSERT INTO "label_counts" VALUES('import:uss','rating',0,1);
INSERT INTO "label_counts" VALUES('import:uss','rating',1,2);
INSERT INTO "label_counts" VALUES('import:votes','preference',0,1);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    comparison_id INTEGER NOT NULL REFERENCES comparisons ON DELETE CASCADE,
    kind TEXT NOT NULL,
    message_id INTEGER REFERENCES messages ON DELETE CASCADE,
    side TEXT CHECK (side IN ('a', 'b')),
    value NOT NULL,
    source TEXT NOT NULL,
    rater TEXT REFERENCES raters ON DELETE CASCADE,
    ordinal INTEGER NOT NULL,
    extent INTEGER NOT NULL,
    created_at TEXT NOT NULL,
    study TEXT,
    CHECK (source != 'human' OR rater IS NOT NULL),
    CHECK (kind != 'rating' OR value IN (1, 2, 3, 4, 5)),
    CHECK (kind != 'preference' OR value IN ('a', 'b', 'tie', 'both_bad'))
);
INSERT INTO "labels" VALUES(1,1,'rating',NULL,'a',2,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619194+00:00','pilot');
INSERT INTO "labels" VALUES(2,1,'goal_met',NULL,'a',1,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619472+00:00','pilot');
INSERT INTO "labels" VALUES(3,1,'felt',NULL,'a','neutral','human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619535+00:00','pilot');
INSERT INTO "labels" VALUES(4,1,'fluency',NULL,'a',1,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619586+00:00','pilot');
INSERT INTO "labels" VALUES(5,1,'rating',NULL,'b',5,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619622+00:00','pilot');
INSERT INTO "labels" VALUES(6,1,'goal_met',NULL,'b',1,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619673+00:00','pilot');
INSERT INTO "labels" VALUES(7,1,'felt',NULL,'b','neutral','human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619703+00:00','pilot');
INSERT INTO "labels" VALUES(8,1,'fluency',NULL,'b',1,'human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619737+00:00','pilot');
INSERT INTO "labels" VALUES(9,1,'preference',NULL,NULL,'b','human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619767+00:00','pilot');
INSERT INTO "labels" VALUES(10,1,'comment',NULL,NULL,'Café','human','rater-409cdc52bc613121',0,2,'2027-01-02T19:12:20.619795+00:00','pilot');
INSERT INTO "labels" VALUES(11,2,'rating',NULL,'a',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.926933+00:00','pilot');
INSERT INTO "labels" VALUES(12,2,'goal_met',NULL,'a',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927047+00:00','pilot');
INSERT INTO "labels" VALUES(13,2,'felt',NULL,'a','neutral','human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927081+00:00','pilot');
INSERT INTO "labels" VALUES(14,2,'fluency',NULL,'a',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927108+00:00','pilot');
INSERT INTO "labels" VALUES(15,2,'rating',NULL,'b',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927132+00:00','pilot');
INSERT INTO "labels" VALUES(16,2,'goal_met',NULL,'b',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927159+00:00','pilot');
INSERT INTO "labels" VALUES(17,2,'felt',NULL,'b','neutral','human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927184+00:00','pilot');
INSERT INTO "labels" VALUES(18,2,'fluency',NULL,'b',1,'human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927208+00:00','pilot');
INSERT INTO "labels" VALUES(19,2,'preference',NULL,NULL,'a','human','rater-ab908a3c848107ba',0,2,'2027-01-02T19:12:20.927237+00:00','pilot');
INSERT INTO "labels" VALUES(20,1,'preference',NULL,NULL,'tie','human','rater-c3e026cf4e49c535',0,2,'2027-01-02T19:12:21.111870+00:00','notes');
INSERT INTO "labels" VALUES(21,1,'state',1,'a','{"hotel": {"area": "north"}}','human','rater-c3e026cf4e49c535',0,2,'2027-01-02T19:12:21.149957+00:00','notes');
INSERT INTO "labels" VALUES(22,3,'preference',NULL,NULL,'a','import:votes','rater-573efd2bf1fb6a3d',0,0,'2027-01-02T19:12:25.324842+00:00',NULL);
INSERT INTO "labels" VALUES(23,4,'preference',5,NULL,'a','import:pairs',NULL,0,1,'2027-01-02T19:12:25.364464+00:00',NULL);
INSERT INTO "labels" VALUES(24,5,'rating',6,'a',4,'import:uss',NULL,0,2,'2027-01-02T19:12:25.410336+00:00',NULL);
INSERT INTO "labels" VALUES(25,5,'rating',6,'a',5,'import:uss',NULL,1,2,'2027-01-02T19:12:25.410346+00:00',NULL);
INSERT INTO "labels" VALUES(26,5,'rating',NULL,NULL,3,'import:uss',NULL,0,2,'2027-01-02T19:12:25.410354+00:00',NULL);
CREATE TABLE messages (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    comparison_id INTEGER NOT NULL REFERENCES comparisons ON DELETE CASCADE,
    thread TEXT NOT NULL CHECK (thread IN ('shared', 'a', 'b')),
    text TEXT NOT NULL,
    note TEXT NOT NULL,
    continued TEXT CHECK (continued IN ('a', 'b')),
    created_at TEXT NOT NULL
);
INSERT INTO "messages" VALUES(1,1,'a','hello','{}','a','2027-01-02T19:12:20.491296+00:00');
INSERT INTO "messages" VALUES(2,1,'b','hello','{}','b','2027-01-02T19:12:20.491429+00:00');
INSERT INTO "messages" VALUES(3,2,'a','hello','{}','a','2027-01-02T19:12:20.791586+00:00');
INSERT INTO "messages" VALUES(4,2,'b','hello','{}','b','2027-01-02T19:12:20.791659+00:00');
INSERT INTO "messages" VALUES(5,4,'shared','Hi','{}','a','2027-01-02T19:12:25.364447+00:00');
INSERT INTO "messages" VALUES(6,5,'shared','Hi','{}','a','2027-01-02T19:12:25.410279+00:00');
INSERT INTO "messages" VALUES(7,5,'shared','Bye','{}',NULL,'2027-01-02T19:12:25.410290+00:00');
CREATE TABLE raters (
    pseudonym TEXT PRIMARY KEY,
    token_hash TEXT UNIQUE,
    participant TEXT COLLATE NOCASE UNIQUE
);
INSERT INTO "raters" VALUES('rater-409cdc52bc613121',NULL,'ada');
INSERT INTO "raters" VALUES('rater-ab908a3c848107ba',NULL,'bob');
INSERT INTO "raters" VALUES('rater-c3e026cf4e49c535',NULL,'cy');
INSERT INTO "raters" VALUES('rater-0a826d11148ef1f7',NULL,'di');
INSERT INTO "raters" VALUES('rater-573efd2bf1fb6a3d',NULL,'W1');
CREATE TABLE replies (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    message_id INTEGER NOT NULL REFERENCES messages ON DELETE CASCADE,
    side TEXT NOT NULL CHECK (side IN ('a', 'b')),
    checkpoint TEXT NOT NULL,
    emotion TEXT,
    response TEXT NOT NULL,
    turn TEXT NOT NULL,
    created_at TEXT NOT NULL,
    UNIQUE (message_id, side)
);
INSERT INTO "replies" VALUES(1,1,'a','one@hush1','excited','Sure: hello','{"emotion": "excited", "domain": "hotel", "state": {"hotel": {"name": "hushed"}}, "database": null, "actions": [["request", "hotel", "area", ""]], "conduct": null, "draft": "", "repairs": [], "response": "Sure: hello", "offered": null, "booking": null, "probabilities": {}, "checkpoint": "one@hush1"}','2027-01-02T19:12:20.533247+00:00');
INSERT INTO "replies" VALUES(2,2,'b','two@hush1','excited','Well: hello','{"emotion": "excited", "domain": "hotel", "state": {"hotel": {"name": "hushed"}}, "database": null, "actions": [["request", "hotel", "area", ""]], "conduct": null, "draft": "", "repairs": [], "response": "Well: hello", "offered": null, "booking": null, "probabilities": {}, "checkpoint": "two@hush1"}','2027-01-02T19:12:20.539606+00:00');
INSERT INTO "replies" VALUES(3,3,'a','two@hush1','excited','Well: hello','{"emotion": "excited", "domain": "hotel", "state": {"hotel": {"name": "hushed"}}, "database": null, "actions": [["request", "hotel", "area", ""]], "conduct": null, "draft": "", "repairs": [], "response": "Well: hello", "offered": null, "booking": null, "probabilities": {}, "checkpoint": "two@hush1"}','2027-01-02T19:12:20.807121+00:00');
INSERT INTO "replies" VALUES(4,4,'b','one@hush1','excited','Sure: hello','{"emotion": "excited", "domain": "hotel", "state": {"hotel": {"name": "hushed"}}, "database": null, "actions": [["request", "hotel", "area", ""]], "conduct": null, "draft": "", "repairs": [], "response": "Sure: hello", "offered": null, "booking": null, "probabilities": {}, "checkpoint": "one@hush1"}','2027-01-02T19:12:20.849424+00:00');
INSERT INTO "replies" VALUES(5,5,'a','',NULL,'Hello!','{"response": "Hello!"}','2027-01-02T19:12:25.364384+00:00');
INSERT INTO "replies" VALUES(6,5,'b','',NULL,'What?','{"response": "What?"}','2027-01-02T19:12:25.364433+00:00');
INSERT INTO "replies" VALUES(7,6,'a','',NULL,'Hello!','{"response": "Hello!"}','2027-01-02T19:12:25.410219+00:00');
CREATE TABLE studies (
    name TEXT PRIMARY KEY,
    link TEXT NOT NULL UNIQUE,
    settings TEXT NOT NULL,
    preview TEXT,
    plan TEXT,
    created_at TEXT NOT NULL,
    opened_at TEXT,
    closed_at TEXT
);
INSERT INTO "studies" VALUES('pilot','fb49563aa5a752cea4f1d468','{"name": "pilot", "mode": "two_chats", "systems": ["one", "two"], "raters": 2, "comparisons": 1, "goals": 1, "goal_set": "evaluation", "tasks_per_goal": 1, "questions": ["satisfaction", "goal_met", "felt", "fluency", "comment"], "consent": "Do you agree?", "instructions": "", "platform": "none", "completion_code": "", "reveal": "end", "min_messages": 1, "attention_checks": 1, "min_seconds": 0, "abandon_minutes": 60, "conversations": [], "raters_per_item": 3, "corrections": [], "seed": 0}',NULL,'{"checkpoints": {"one": "one@hush1", "two": "two@hush1"}, "goals": [{"id": "evaluation-0-11", "set": "evaluation", "seed": 1327791804, "tasks": [{"domain": "train", "constraints": {"departure": "broxbourne", "destination": "cambridge", "day": "thursday", "leave at": "21:30"}, "requests": ["duration", "price", "train id"], "booking": {}, "no_match": {}, "taken": {}, "route": {}}]}], "seats": [[["chat", ["one", "two"], 0, false, ""], ["check", [], 0, false, "both_bad"]], [["chat", ["two", "one"], 0, false, ""], ["check", [], 0, false, "a"]]]}','2027-01-02T19:12:18.515700+00:00','2027-01-02T19:12:20.022488+00:00',NULL);
INSERT INTO "studies" VALUES('notes','151109f9855793bdab372b1f','{"name": "notes", "mode": "annotation", "systems": [], "raters": 2, "comparisons": 1, "goals": 20, "goal_set": "evaluation", "tasks_per_goal": 2, "questions": [], "consent": "Do you agree?", "instructions": "", "platform": "none", "completion_code": "", "reveal": "end", "min_messages": 2, "attention_checks": 0, "min_seconds": 0, "abandon_minutes": 60, "conversations": ["pilot"], "raters_per_item": 2, "corrections": ["state"], "seed": 0}',NULL,'{"checkpoints": {}, "seats": [[["rate", [], 1, false, ""], ["correct", [], 1, false, ""]], [["rate", [], 1, true, ""], ["correct", [], 1, true, ""]]]}','2027-01-02T19:12:20.983201+00:00','2027-01-02T19:12:20.998431+00:00',NULL);
CREATE TABLE verdicts (
    reply_id INTEGER PRIMARY KEY REFERENCES replies ON DELETE CASCADE,
    passed INTEGER NOT NULL CHECK (passed IN (0, 1))
);
INSERT INTO "verdicts" VALUES(1,0);
INSERT INTO "verdicts" VALUES(2,0);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
CREATE INDEX comparisons_by_study ON comparisons (study, id);
CREATE INDEX comparisons_by_rater ON comparisons (rater, id);
CREATE INDEX messages_by_comparison ON messages (comparison_id);
CREATE UNIQUE INDEX one_label_each ON labels (
    comparison_id, kind, ifnull(message_id, 0), ifnull(side, ''), source, ifnull(rater, ''), ordinal,
    ifnull(study, '')
);
CREATE INDEX labels_by_source ON labels (source, comparison_id);
CREATE INDEX labels_by_message ON labels (message_id);
CREATE INDEX labels_by_rater ON labels (rater);
CREATE INDEX labels_by_study ON labels (study, comparison_id);
CREATE TRIGGER count_label AFTER INSERT ON labels BEGIN
    INSERT INTO label_counts VALUES (new.source, new.kind, new.message_id IS NOT NULL, 1)
    ON CONFLICT (source, kind, on_reply) DO UPDATE SET count = count + 1;
END;
CREATE TRIGGER uncount_label AFTER DELETE ON labels BEGIN
    UPDATE label_counts SET count = count - 1
    WHERE (source, kind, on_reply) = (old.source, old.kind, old.message_id IS NOT NULL);
END;
CREATE INDEX enrolments_by_rater ON enrolments (rater);
CREATE INDEX assignments_by_comparison ON assignments (comparison_id);
CREATE VIEW counted_labels AS
    SELECT labels.*, mode, system_a, system_b
    FROM labels JOIN comparisons ON comparisons.id = comparison_id
    WHERE void IS NULL AND NOT EXISTS (
        SELECT 1 FROM exclusions WHERE exclusions.rater = labels.rater AND exclusions.study = labels.study
    );
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('comparisons',5);
INSERT INTO "sqlite_sequence" VALUES('messages',7);
INSERT INTO "sqlite_sequence" VALUES('replies',7);
INSERT INTO "sqlite_sequence" VALUES('labels',26);
INSERT INTO "sqlite_sequence" VALUES('jobs',1);
COMMIT;
