from tests.bucket.s3 import s3  # noqa: F401
from tests.index.conftest import sql  # noqa: F401
