"""Which sections each kind of model gets."""

from nearwise._report import words
from nearwise._report.blocks import Section
from nearwise._report.page import report_page
from nearwise._report.sections import benefit, clusters, matches, scores, shifts, spectra
from nearwise._report.sections.columns import columns_read, warned
from nearwise._report.sections.errors import errors
from nearwise._report.sections.examples import examples
from nearwise._report.sections.influence import influence
from nearwise._report.sections.mistakes import mistakes
from nearwise._report.sections.picture import picture
from nearwise._report.subject import Subject
from nearwise._utils.messages import quietly
from nearwise._utils.parallel import one_blas_thread


def summarise(subject: Subject) -> bytes:
    """The subject's page."""
    with quietly(), one_blas_thread():
        title, sections = _contents(subject)
    every = [warned(subject), *sections, subject.origin]
    return report_page(title, _about(subject), every, holds_rows=subject.rows)


def _contents(subject: Subject) -> tuple[str, list[Section | None]]:
    model = subject.model
    if subject.X is None:
        parts = (
            shifts.agreement,
            shifts.offsets,
            spectra.secondary_shifts,
            spectra.hsqc,
            shifts.worst_residues,
            shifts.left_out,
        )
        return "Predicted and measured chemical shifts", [part(subject) for part in parts]
    if hasattr(model, "n_entities_"):
        return "Rows that are the same", matches.sections(subject)
    named = words.joined(map(words.quoted, subject.targets[:3])) if subject.targets else ""
    named += " and more" * (len(subject.targets) > 3)
    if hasattr(model, "evidence_"):
        return "Who gains from treatment" + f", judged by {named}" * bool(named), [
            *benefit.treatments(subject),
            benefit.assumptions(subject),
            benefit.modifiers(subject),
            *benefit.patients(subject),
            columns_read(subject),
        ]
    title, own = "Which rows are similar", []
    if hasattr(model, "n_clusters_"):
        title, own = "Clusters of similar rows", [clusters.clusters, clusters.broken_links]
    elif subject.is_survival:
        title = "Predicting the time to an event from similar cases"
        own = [scores.prediction_scores, errors]
    elif subject.predicts:
        title = f"Predicting {named or 'the target'} from similar cases"
        own = [scores.prediction_scores, errors, mistakes]
    shared = (scores.pair_scores, scores.search_scores, picture, influence, examples, columns_read)
    return title, [part(subject) for part in (*own, *shared)]


def _about(subject: Subject) -> str:
    source = f"{words.short(subject.source)}: " * bool(subject.source)
    if subject.X is None:
        table = subject.model.shifts
        proteins = words.count(table["protein_id"].nunique(), "protein")
        return f"{source}{words.count(len(table), 'shift')} of {proteins}."
    if hasattr(subject.model, "n_entities_"):
        if (tables := subject.params.get("source")) is not None:
            source = f"{words.short(words.joined(map(str, dict.fromkeys(tables))), 200)}: "
        return (
            f"{source}{words.count(subject.n_rows, 'row')}. An entity is one person, product or "
            "place, however many rows it has."
        )
    n_columns = len(subject.encoder.column_types) + len(subject.roles)
    metric = getattr(subject.model, "metric", None)
    metric = getattr(metric, "estimator", metric)
    name = "AutoMetric" if metric is None else type(metric).__name__
    return (
        f"{source}{words.count(subject.n_rows, 'row')} and {words.count(n_columns, 'column')}. "
        "A metric is a measure of how alike two rows are. This one was learned from the table"
        f"{f', by {name}' * (name != 'AutoMetric')}."
    )
