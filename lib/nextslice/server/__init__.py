"""The MONAI Label app: tasks, datastore, routes and guard. Only this package imports monailabel."""
