from contextlib import suppress
from typing import Self

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models

from mailboxes.models.bulk import DeletedInSteps, DeletedInStepsQuerySet


class WorkspaceQuerySet(DeletedInStepsQuerySet["Workspace"]):
    being_deleted = models.Q(is_being_deleted=True)

    def default(self) -> "Workspace":
        return self.get_or_create(slug="default", defaults={"name": "Default"})[0]

    def add(self, slug: str, name: str = "") -> "Workspace":
        """A bad or taken slug raises `ValidationError`."""
        workspace = Workspace(slug=slug, name=name or slug)
        workspace.clean_fields()
        workspace, is_new = self.get_or_create(slug=slug, defaults={"name": workspace.name})
        if not is_new:
            raise ValidationError({"slug": "There is already such a workspace. Choose another."})
        return workspace

    def named(self, workspace: "Workspace | str | None") -> "Workspace":
        """The workspace that a caller means: itself, its slug, or nothing for the default."""
        if isinstance(workspace, Workspace):
            return workspace
        if workspace in (None, "", "default"):
            return self.default()
        if found := self.matching(str(workspace)).first():
            return found
        problem = f"There is no workspace with the slug {workspace!r}. add_workspace makes one."
        raise ValidationError({"workspace": problem})

    def matching(self, workspace: "Workspace | str | int") -> Self:
        """For calls that must name their workspace: by itself, its slug or its id."""
        if isinstance(workspace, bool) or not isinstance(workspace, Workspace | str | int):
            raise TypeError("Give the workspace as a Workspace, its slug or its id.")
        if isinstance(workspace, str):
            # PostgreSQL refuses even to look for a NUL.
            return self.none() if "\0" in workspace else self.filter(slug=workspace)
        return self.filter(pk=workspace if isinstance(workspace, int) else workspace.pk)

    def require(self, workspace: "Workspace | str | int") -> "Workspace":
        """As `matching`, for a call that cannot go on without it."""
        # Every driver raises ValueError for a lone surrogate.
        with suppress(TypeError, ValueError):
            if found := self.matching(workspace).filter(is_being_deleted=False).first():
                return found
        raise ValidationError({"workspace": "There is no such workspace. Check its slug."})


class Workspace(DeletedInSteps):
    """A tenant. Sites that have only one never need to mention it."""

    slug = models.SlugField(unique=True)
    name = models.CharField(max_length=200)
    members = models.ManyToManyField(
        settings.AUTH_USER_MODEL,
        blank=True,
        related_name="mailtide_workspaces",
        help_text="Staff who may use all of their permissions here.",
    )
    viewers = models.ManyToManyField(
        settings.AUTH_USER_MODEL,
        blank=True,
        related_name="mailtide_viewed_workspaces",
        help_text="Staff who may read here and change nothing, whatever their permissions.",
    )
    is_being_deleted = models.BooleanField(default=False, editable=False)

    objects = WorkspaceQuerySet.as_manager()

    class Meta:
        ordering = ["slug"]

    def __str__(self) -> str:
        """Two may have one name, so the slug is left out only where the name spells it."""
        if self.name.lower() in ("", self.slug):
            return self.name or self.slug
        return f"{self.name} ({self.slug})"

    def mark_as_deleting(self) -> None:
        Workspace.objects.filter(pk=self.pk).update(is_being_deleted=True)
        self.mailboxes.all().begin_deletion()

    def erase_contents(self, until: float) -> bool:
        self.mark_as_deleting()  # Also any mailbox that was added meanwhile.
        return self.mailboxes.all().finish_deletion(until)
