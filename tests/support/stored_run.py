"""Test doubles for a trainer and a rater, built on the real storage functions."""

from rlhf.core.answer import Answer
from rlhf.core.settings import Settings
from rlhf.storage.repositories import clips, jobs, judgments, leases, links, pairs, raters, runs
from rlhf.storage.services import exclusion, studies
from tests.support.clips import encode_random_pair


class StoredRun:
    """A run in the database, with no trainer process."""

    def __init__(self, db, name="run", goal="Do well.", **settings):
        self.db = db
        with db.write() as tx:
            self.run = runs.create_run(tx, name, "hopper", goal, Settings(**settings), {})
            self.rater = raters.get_or_create_researcher(tx, self.run.id)
            self.secret = links.create_link(tx, self.rater)

    def add_pairs(
        self, count, video=b"a video", step=0, opinions=1, selection="random", predicted=None
    ):
        with self.db.write() as tx:
            pair_count = pairs.count_training_pairs(tx, self.run.id)
            for number in range(pair_count + 1, pair_count + 1 + count):
                clip_pair = encode_random_pair(20, seed=number)
                query = pairs.Query(number, clip_pair, selection, predicted, opinions)
                pairs.add_training_pair(tx, self.run.id, query, step, with_videos=True)
            while video and (job := jobs.claim_job(tx, self.run.id)):
                jobs.complete_job(tx, job)
                clips.set_video(tx, job.clip_id, video(job.clip_id) if callable(video) else video)

    def invite_raters(self, *names, count=0):
        """Return (rater, secret) for each new rater."""
        with self.db.write() as tx:
            return [
                (r, links.create_link(tx, r))
                for r in raters.invite_raters(tx, self.run.id, list(names), count)
            ]

    def update_study(self, **terms):
        self.write(studies.update_study, terms)

    def write(self, action, *arguments, **options):
        """Return `action(tx, run_id, ...)` from a write transaction."""
        with self.db.write() as tx:
            return action(tx, self.run.id, *arguments, **options)

    def lease_pairs(self, count=1, swapped=False, rater=None):
        with self.db.write() as tx:
            return leases.lease_training_pairs(tx, rater or self.rater, count, lambda: swapped)

    def record_answer(self, lease, answer=Answer.LEFT, rater=None):
        with self.db.write() as tx:
            judgments.record_judgment(
                tx, rater or self.rater, lease.pair_id, lease.attempt, answer, 1.5
            )

    def record_answers(self, rater, answers, swapped=False):
        """Lease and answer one pair for each word of `answers`."""
        for answer in answers.split():
            [lease] = self.lease_pairs(rater=rater, swapped=swapped)
            self.record_answer(lease, Answer(answer), rater)

    def set_excluded(self, name, excluded):
        with self.db.write() as tx:
            exclusion.set_excluded(tx, raters.get_rater_by_name(tx, self.run.id, name), excluded)

    def undo_answer(self):
        with self.db.write() as tx:
            judgments.retract_judgment(
                tx, self.rater, judgments.find_undoable_judgment_id(tx, self.rater)
            )

    def read(self, query):
        """Return `query(tx, run_id)` from a read transaction."""
        with self.db.read() as tx:
            return query(tx, self.run.id)

    def list_rows(self, table):
        return self.read(lambda tx, _: tx.execute(table.select().order_by(table.c.id)).all())
