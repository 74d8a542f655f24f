"""Gives the Memory Manager the fingerprint of a project."""

from flow_memory.admin.sign_ins import fingerprint as fingerprint
