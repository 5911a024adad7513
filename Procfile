web: python manage.py web --host 0.0.0.0 --port ${PORT:-8000}
worker: python manage.py worker
beat: python manage.py beat
