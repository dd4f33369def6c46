"""Alembic's entry point. The service passes in a connection that already holds the migration lock."""

from alembic import context

context.configure(transactional_ddl=True, **context.config.attributes)
context.run_migrations()
