"""The operator's pages of collections."""

from fastapi import APIRouter

router = APIRouter(prefix="/collections")
