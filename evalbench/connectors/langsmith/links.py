"""The columns that tie rows to where they came from in LangSmith. They are no part of a case."""

from evalbench.data.cases import LINK_PREFIX

PREFIX = LINK_PREFIX
EXAMPLE_ID = f"{PREFIX}example_id"
RUN_ID = f"{PREFIX}run_id"
PROJECT_ID = f"{PREFIX}project_id"
START_TIME = f"{PREFIX}start_time"
