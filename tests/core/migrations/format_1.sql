-- A workspace as format version 1 stores it. Never edit this: every release must open it.
PRAGMA application_id = 1399019378;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE events (
        workspace TEXT NOT NULL, seq INTEGER NOT NULL, text TEXT NOT NULL,
        PRIMARY KEY (workspace, seq));
INSERT INTO "events" VALUES('default',1,'{"seq":1,"id":"f99e0931-88d0-4eeb-a581-10586d6a33c4","ts":"2026-12-25T21:12:24.648337Z","actor":"alice","event":{"type":"feedback_given","value":{"rating":2,"resolved":null,"reason":"bad"},"timestamp":"2026-12-25T21:12:24.648337Z","source":{},"scores":[{"id":"bc41ac74-5128-5b50-b668-72c1a394f910","name":"review.rating","value":2.0,"data_type":"NUMERIC","revision":0},{"id":"2f9dd613-9f2c-54f9-96b7-9c38aa8ae8b0","name":"review.reason","value":"bad","data_type":"TEXT","revision":0}],"feedback_type":"review","trace_id":null,"span_id":null,"session_id":"s","key":null,"replaces":null,"removed":[]}}');
INSERT INTO "events" VALUES('default',2,'{"seq":2,"id":"4eef3bbc-4ae6-4c82-84db-eeb1a64fa8c1","ts":"2026-12-25T21:12:24.653574Z","actor":"alice","event":{"type":"feedback_given","value":{"rating":4,"resolved":null,"reason":null},"timestamp":"2026-12-25T21:12:24.648337Z","source":{},"scores":[{"id":"bc41ac74-5128-5b50-b668-72c1a394f910","name":"review.rating","value":4.0,"data_type":"NUMERIC","revision":1}],"feedback_type":"review","trace_id":null,"span_id":null,"session_id":"s","key":null,"replaces":1,"removed":["2f9dd613-9f2c-54f9-96b7-9c38aa8ae8b0"]}}');
INSERT INTO "events" VALUES('default',3,'{"seq":3,"id":"b4fbd02f-fb93-4659-af49-25b13850e392","ts":"2026-12-25T21:12:24.654765Z","actor":"bob","event":{"type":"feedback_given","value":{"rating":1,"resolved":null,"reason":null},"timestamp":"2026-12-25T21:12:24.654765Z","source":{},"scores":[{"id":"c796b564-fee6-5290-aeff-aae85ce4e796","name":"review.rating","value":1.0,"data_type":"NUMERIC","revision":0}],"feedback_type":"review","trace_id":"4bf92f3577b34da6a3ce929d0e0e4736","span_id":"00f067aa0ba902b7","session_id":null,"key":null,"replaces":null,"removed":[]}}');
INSERT INTO "events" VALUES('default',4,'{"seq":4,"id":"28bd2ce4-b360-4015-bc49-f971dc61be29","ts":"2026-12-25T21:12:24.655651Z","actor":"bob","event":{"type":"feedback_withdrawn","feedback_type":"review","trace_id":"4bf92f3577b34da6a3ce929d0e0e4736","span_id":"00f067aa0ba902b7","session_id":null,"key":null,"replaces":3,"removed":["c796b564-fee6-5290-aeff-aae85ce4e796"]}}');
INSERT INTO "events" VALUES('default',5,'{"seq":5,"id":"2d30860a-1db2-45d2-86c4-1b600f1ba94e","ts":"2026-12-25T21:12:24.658825Z","actor":null,"event":{"type":"scores_recorded","scores":[{"id":"s1","name":"review.rating","value":4.0,"data_type":"NUMERIC","trace_id":"4bf92f3577b34da6a3ce929d0e0e4736","timestamp":"2026-12-25T21:12:24.658825Z","evaluator":"judge","version":"1","source":{},"revision":0}]}}');
INSERT INTO "events" VALUES('default',6,'{"seq":6,"id":"fdf25cc5-f397-4612-83d5-2b3e94bdc452","ts":"2026-12-25T21:12:24.659859Z","actor":null,"event":{"type":"app_event","name":"deployed","data":{"release":7}}}');
CREATE TABLE records (
        workspace TEXT NOT NULL, collection TEXT NOT NULL, key TEXT NOT NULL,
        text TEXT NOT NULL, due REAL,
        PRIMARY KEY (workspace, collection, key)) WITHOUT ROWID;
INSERT INTO "records" VALUES('default','cursors','old','6',NULL);
INSERT INTO "records" VALUES('default','delete/old','0e82448e2c960e228ea1db7f2b2e7bae','[1, "2f9dd613-9f2c-54f9-96b7-9c38aa8ae8b0", "delete", 0, "", null, 1798233146.722676]',1.79823314672267603876e+09);
INSERT INTO "records" VALUES('default','delete/old','593e6c528137f1c36dc365075e0c861b','[3, "c796b564-fee6-5290-aeff-aae85ce4e796", "delete", 0, "", null, 1798233146.722676]',1.79823314672267603876e+09);
INSERT INTO "records" VALUES('default','feedback','01281afa6db0665cb9e2a37990e2bbbf','[4,null,null,{},{"rating":1}]',NULL);
INSERT INTO "records" VALUES('default','feedback','3d1f87cc4a25ae5b813c602cb45b8681','[2,"5cd46cbf3013780614411a0f08350bee","2026-12-25T21:12:24.648337Z",{"rating":1},{"reason":1}]',NULL);
INSERT INTO "records" VALUES('default','outdated','1','{"bc41ac74-5128-5b50-b668-72c1a394f910":[2,false],"2f9dd613-9f2c-54f9-96b7-9c38aa8ae8b0":[2,true]}',NULL);
INSERT INTO "records" VALUES('default','outdated','3','{"c796b564-fee6-5290-aeff-aae85ce4e796":[4,true]}',NULL);
INSERT INTO "records" VALUES('default','recorded','e8bc163c82eee18733288c7d4ac636db','[5,"e2b095511e5d577821fdab31f631a4f8",0,"2026-12-25T21:12:24.658825Z",["4bf92f3577b34da6a3ce929d0e0e4736",null,null]]',NULL);
INSERT INTO "records" VALUES('default','senders','old','{"owner": null, "lease_until": 1798233146.722676, "replay_after": null, "sends_held_until": 0, "deletes_held_until": 0, "send_error": null, "delete_error": null, "delivered": 1, "deleted": 0, "refused": 1, "failed_deletes": 0}',NULL);
INSERT INTO "records" VALUES('default','set_aside/old','e8bc163c82eee18733288c7d4ac636db','[5, "s1", "send", 1, "refused", null, null]',NULL);
CREATE INDEX records_due ON records (workspace, collection, due) WHERE due IS NOT NULL;
COMMIT;
